"""Keeps the names and numbers of other rows out of a prediction whose source lacks them."""
