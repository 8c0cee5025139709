"""`gen serve`: serves a run over HTTP."""
