"""Defines the predictions that Python callers get: plain dicts and lists, with types for a type checker."""

from itertools import pairwise
from typing import Any, Final, NamedTuple, NotRequired

from markupsafe import Markup
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

from gen.datasets.items import listed
from gen.tasks.base import Annotates, AnyTask, Ranks
from gen.types import Item, Outcome, RowWarning
from gen.utils.rendering import label_hues

_EDGES: Final = ("start", "end")
_MAX_TEXTS_SHOWN = 50
# A notebook would read what stands between two dollar signs as a formula.
_TEXT = Markup(
    '<p class="tex2jax_ignore mathjax_ignore" dir="auto" style="white-space: pre-wrap; line-height: 2">{}</p>'
)
_MARK = Markup('<mark style="background: oklch(.7 .15 {} / .4); color: inherit; padding: .1em .15em">{}{}</mark>')
_LABEL = Markup('<b style="font-size: .65em; margin-left: .4em">{}</b>')


class EntityPrediction(TypedDict):
    """Describes an entity that `ner` found. `text` is the slice of the input from `start` to `end`."""

    start: int
    end: int
    text: str
    label: str
    score: float


class AnswerPrediction(TypedDict):
    """Describes a `qa` answer, a slice of the context. With no answer, `text` is empty and the offsets are None."""

    text: str
    start: int | None
    end: int | None
    score: float
    alternatives: NotRequired[list["AnswerPrediction"]]


class LabelPrediction(TypedDict):
    """Holds the prediction of `classify`: the best label and its probability."""

    label: str
    score: float


class MultiLabelPrediction(TypedDict):
    """Holds the prediction of `classify` with `classify.multi_label`: the labels that apply, the likeliest first."""

    labels: list[LabelPrediction]


class PairPrediction(TypedDict):
    """Holds the prediction of `match`: the decision, and the probability that the pair matches."""

    match: bool
    score: float


class FieldPrediction(TypedDict):
    """Describes the value of one field of `extract`. It is the text from `start` to `end`, or a label with neither."""

    value: str
    start: int | None
    end: int | None
    score: float


class Alternative(TypedDict):
    """Holds one of the ranked candidates for a row, with its score."""

    text: str
    score: float


class Explained(TypedDict):
    """Holds a prediction with its warnings, and the score, alternatives or explanation that was asked for."""

    prediction: Any
    warnings: list[RowWarning]
    confidence: NotRequired[float]
    needs_review: NotRequired[bool]
    score: NotRequired[float | None]
    alternatives: NotRequired[list[Alternative]]
    neighbours: NotRequired[list[dict[str, Any]]]
    model_input: NotRequired[str]
    unreadable: NotRequired[bool]


class Entities(list[EntityPrediction]):
    """Holds the prediction of `ner`: a list of entities, which a notebook shows highlighted in their `text`.

    Example:
        >>> Entities([{"start": 0, "end": 3, "text": "Ann", "label": "PER", "score": 0.9}], "Ann sings")[0]["label"]
        'PER'
    """

    def __init__(self, entities: Any = (), text: str = "") -> None:
        super().__init__(entities)
        self.text = text

    def _repr_html_(self) -> str:
        return self._highlighted(label_hues(entity["label"] for entity in self))

    def _highlighted(self, hues: dict[str, int]) -> str:
        pieces = []
        boundaries = sorted({0, len(self.text), *(entity[edge] for entity in self for edge in _EDGES)})
        for start, end in pairwise(boundaries):
            piece = self.text[start:end]
            if covering := [entity for entity in self if entity["start"] <= start and end <= entity["end"]]:
                labels = Markup().join(_LABEL.format(entity["label"]) for entity in covering if entity["end"] == end)
                pieces.append(_MARK.format(hues[covering[-1]["label"]], piece, labels))
            else:
                pieces.append(Markup.escape(piece))
        return str(_TEXT.format(Markup().join(pieces)))


class EntityLists(list[Entities]):
    """Holds the entities of several texts. A notebook shows the first texts with their entities highlighted."""

    def _repr_html_(self) -> str:
        more = f"<p>And {len(self) - _MAX_TEXTS_SHOWN:,} more.</p>" if len(self) > _MAX_TEXTS_SHOWN else ""
        shown = self[:_MAX_TEXTS_SHOWN]
        hues = label_hues(entity["label"] for entities in shown for entity in entities)
        return "".join(entities._highlighted(hues) for entities in shown) + more


class Asked(NamedTuple):
    """Says which details the caller wants with each prediction."""

    scores: bool = False
    alternatives: int = 0
    explain: bool = False


def alternatives_of(task: Ranks, outcome: Outcome[Any], count: int) -> list[Alternative]:
    """Return up to `count` candidates for a row, best first. A blank row has none."""
    ranked = [] if "blank" in outcome.warnings else task.ranked(outcome)
    return [Alternative(text=text, score=score) for text, score in ranked[:count]]


def described(task: AnyTask, item: Item[Any], outcome: Outcome[Any], asked: Asked) -> Explained:
    """Return an outcome as plain Python values, with the details that were asked for."""
    prediction = to_jsonable_python(outcome.prediction)
    if isinstance(task, Annotates) and isinstance(prediction, list):
        prediction = Entities(prediction, task.annotation(item.row, outcome.prediction).text)
    result = Explained(prediction=prediction, warnings=outcome.listed_warnings())
    if outcome.confidence is not None:
        result["confidence"] = outcome.confidence
    if outcome.needs_review is not None:
        result["needs_review"] = outcome.needs_review
    if asked.scores:
        result["score"] = (
            outcome.alternatives[0].score if outcome.alternatives else getattr(outcome.prediction, "score", None)
        )
    if asked.alternatives and isinstance(task, Ranks):
        result["alternatives"] = alternatives_of(task, outcome, asked.alternatives)
    if asked.explain:
        result.update({"neighbours": listed(item.neighbours), "model_input": outcome.model_input})
    if "unreadable" in outcome.warnings:
        result["unreadable"] = True
    return result
