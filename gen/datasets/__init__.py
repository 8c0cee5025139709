"""Converts files to a task's rows, splits them, and adds their neighbours."""
