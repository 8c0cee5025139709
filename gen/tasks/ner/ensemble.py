"""The entities that several runs agree on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from gen.tasks.ner.rows import Span
from templates.selection import Found, select


def elected(text: str, found: Sequence[tuple[float, list[Span]]], nested: bool) -> list[Span]:
    """Those with at least half of the weight. A run that lacks one counts as 0 in its score."""
    weights, scores = defaultdict[tuple[int, int, str], float](float), defaultdict[tuple[int, int, str], float](float)
    for weight, spans in found:
        for span in spans:
            weights[span.start, span.end, span.label] += weight
            scores[span.start, span.end, span.label] += weight * (span.score or 0)
    candidates = [Found(1, scores[mark], *mark) for mark, weight in weights.items() if round(weight, 9) >= 0.5]
    return [Span(**asdict(entity)) for entity in select(text, candidates, nested)]
