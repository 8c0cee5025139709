"""Converts a model to ONNX, and runs it with ONNX Runtime.

`session`, `heads`, `decoders`, `scoring` and `beam_search` predict, and import no torch. The other modules convert.
"""
