"""`gen compare`: the grid of settings, what their runs scored, and how sure the differences are."""
