"""The predictions that Python callers get: plain dicts and lists, with types for a type checker."""

from itertools import pairwise
from typing import Any, Final, NamedTuple, NotRequired
from zlib import crc32

from markupsafe import Markup
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

from gen.datasets.items import listed
from gen.tasks.base import Annotates, AnyTask, Ranks
from gen.types import Item, Outcome, RowWarning

_EDGES: Final = ("start", "end")
_SHOWN = 50  # texts
# A notebook would read what stands between two dollar signs as a formula.
_TEXT = Markup(
    '<p class="tex2jax_ignore mathjax_ignore" dir="auto" style="white-space: pre-wrap; line-height: 2">{}</p>'
)
_MARK = Markup('<mark style="background: hsl({} 80% 60% / .35); color: inherit; padding: .1em .15em">{}{}</mark>')
_LABEL = Markup('<b style="font-size: .65em; margin-left: .4em">{}</b>')


class EntityPrediction(TypedDict):
    """An entity that `ner` found: `text` is the slice from `start` to `end` of the input."""

    start: int
    end: int
    text: str
    label: str
    score: float


class AnswerPrediction(TypedDict):
    """The prediction of `qa`: a slice of the context. With no answer, `text` is empty and the offsets are None."""

    text: str
    start: int | None
    end: int | None
    score: float
    alternatives: NotRequired[list["AnswerPrediction"]]


class LabelPrediction(TypedDict):
    """The prediction of `classify`: the best label, and its probability."""

    label: str
    score: float


class PairPrediction(TypedDict):
    """The prediction of `match`: the decision, and the probability that the pair matches."""

    match: bool
    score: float


class Alternative(TypedDict):
    text: str
    score: float


class Explained(TypedDict):
    """A prediction with its warnings, and with the score, alternatives or explanation that was asked for."""

    prediction: Any
    warnings: list[RowWarning]
    score: NotRequired[float | None]
    alternatives: NotRequired[list[Alternative]]
    neighbours: NotRequired[list[dict[str, Any]]]
    model_input: NotRequired[str]
    unreadable: NotRequired[bool]


class Entities(list[EntityPrediction]):
    """The prediction of `ner`: a list of entities, which a notebook shows highlighted in their `text`.

    Example:
        >>> Entities([{"start": 0, "end": 3, "text": "Ann", "label": "PER", "score": 0.9}], "Ann sings")[0]["label"]
        'PER'
    """

    def __init__(self, entities: Any = (), text: str = "") -> None:
        super().__init__(entities)
        self.text = text

    def _repr_html_(self) -> str:
        pieces = []
        for start, end in pairwise(sorted({0, len(self.text), *(each[edge] for each in self for edge in _EDGES)})):
            if inside := [each for each in self if each["start"] <= start and end <= each["end"]]:
                labels = Markup().join(_LABEL.format(each["label"]) for each in inside if each["end"] == end)
                pieces.append(_MARK.format(crc32(inside[-1]["label"].encode()) % 360, self.text[start:end], labels))
            else:
                pieces.append(Markup.escape(self.text[start:end]))
        return str(_TEXT.format(Markup().join(pieces)))


class EntityLists(list[Entities]):
    def _repr_html_(self) -> str:
        more = f"<p>And {len(self) - _SHOWN:,} more.</p>" if len(self) > _SHOWN else ""
        return "".join(each._repr_html_() for each in self[:_SHOWN]) + more


class Asked(NamedTuple):
    scores: bool = False
    alternatives: int = 0
    explain: bool = False


def described(task: AnyTask, item: Item[Any], outcome: Outcome[Any], asked: Asked) -> Explained:
    prediction = to_jsonable_python(outcome.prediction)
    if isinstance(task, Annotates) and isinstance(prediction, list):
        prediction = Entities(prediction, task.annotation(item.row, outcome.prediction).text)
    found = Explained(prediction=prediction, warnings=outcome.listed_warnings())
    if asked.scores:
        found["score"] = (
            outcome.alternatives[0].score if outcome.alternatives else getattr(outcome.prediction, "score", None)
        )
    if asked.alternatives and isinstance(task, Ranks):
        ranked = [] if "blank" in outcome.warnings else task.ranked(outcome)
        found["alternatives"] = [Alternative(text=text, score=score) for text, score in ranked[: asked.alternatives]]
    if asked.explain:
        found.update({"neighbours": listed(item.neighbours), "model_input": outcome.model_input})
    if "unreadable" in outcome.warnings:
        found["unreadable"] = True
    return found
