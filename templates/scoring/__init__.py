"""Computes the log-probabilities of many candidates, and decodes their shared prefixes only once."""
