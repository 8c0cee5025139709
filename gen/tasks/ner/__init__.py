"""Implements the task `ner`, which finds named entities with an encoder's head or by scoring templates."""
