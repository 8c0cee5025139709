"""Source text in, target text out, with the targets of similar training rows appended (REINA)."""
