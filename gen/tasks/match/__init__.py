"""Implements the task `match`, which decides whether two names or two records are the same thing."""
