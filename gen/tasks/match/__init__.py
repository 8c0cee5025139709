"""Do two names, or two records, mean the same thing?"""

from gen.tasks.match.task import Match

__all__ = ["Match"]
