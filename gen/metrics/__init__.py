"""One file per metric. Scores run from 0 to 100."""
