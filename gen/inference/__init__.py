"""Finished runs: their folder, their predictions and their scores."""
