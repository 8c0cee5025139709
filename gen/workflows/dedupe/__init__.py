"""Implements `gen dedupe`: finds the pairs worth scoring in a table, and turns their scores into clusters or links."""
