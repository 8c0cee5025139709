"""Keeps a neighbour's names and numbers from a row whose source lacks them."""
