"""Implements `gen pick`, which chooses the rows that are most worth labelling."""
