"""Named entities, by scoring templates."""

from gen.tasks.ner.task import Ner

__all__ = ["Ner"]
