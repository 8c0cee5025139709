"""Finds named entities by scoring templates."""
