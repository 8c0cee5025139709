"""Stores the rows that are retrieved from, and finds their neighbours. Nothing here depends on a task."""
