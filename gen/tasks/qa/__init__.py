"""Implements the task `qa`, which answers a question with a slice of a context."""
