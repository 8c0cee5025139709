"""`gen dedupe`: from a table to the pairs worth scoring, and from their scores to clusters or links."""
