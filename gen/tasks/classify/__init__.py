"""Gives a text, or a pair of texts, one label or several."""
