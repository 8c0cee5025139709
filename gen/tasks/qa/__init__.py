"""Questions whose answer is a slice of a context."""
