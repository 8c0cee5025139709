"""Turns any encoder into a seq2seq model, with a small decoder that is built to copy.

Importing this lets transformers' Auto classes open such a model.
"""

from transformers import AutoConfig, AutoModelForSeq2SeqLM

from gen.copying.config import CopyingConfig
from gen.copying.model import CopyingModel

__all__ = ["CopyingConfig", "CopyingModel"]

AutoConfig.register(CopyingConfig.model_type, CopyingConfig)
AutoModelForSeq2SeqLM.register(CopyingConfig, CopyingModel)
