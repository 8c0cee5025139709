"""Implements `gen compare`, which trains a grid of settings and tests the differences between their scores."""
