"""Engines run a finished model. They are transformers, CTranslate2 and ONNX Runtime."""
