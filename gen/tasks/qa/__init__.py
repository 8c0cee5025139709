"""Questions whose answer is a slice of a context."""

from gen.tasks.qa.task import Qa

__all__ = ["Qa"]
