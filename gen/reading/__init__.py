"""From a file of any format, or from Python objects, to records, and from those to a task's rows."""
