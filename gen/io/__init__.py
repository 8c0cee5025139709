"""File formats in and out. A reader gives records, which no task has looked at yet."""
