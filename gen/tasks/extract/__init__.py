"""The task `extract`, which fills in the columns of a table from a text."""
