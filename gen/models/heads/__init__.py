"""Encoders with a small head, which score all outputs of a task in one pass and write nothing."""

from gen.models.heads.config import HeadConfig
from gen.models.heads.model import HeadModel

__all__ = ["HeadConfig", "HeadModel"]
