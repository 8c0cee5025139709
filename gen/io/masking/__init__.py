"""Replaces the entities of a text by their labels, for `--output-format masked`."""
