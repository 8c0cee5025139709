"""Splits texts into words, tokens and windows, and keeps their offsets."""
