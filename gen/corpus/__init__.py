"""The rows that are retrieved from, and their neighbours. Nothing here knows a task."""
