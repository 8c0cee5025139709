"""Implements `gen export`, which writes a run for prediction only."""
