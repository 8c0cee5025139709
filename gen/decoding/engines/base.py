"""Defines the interface of an engine, which runs a finished model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import numpy as np

from gen.decoding.postprocessing import without_added_spaces
from gen.models.tokenization import loses_spaces
from gen.types import HeadInput, Hypothesis

if TYPE_CHECKING:
    from templates.ner.finder import TemplateFinder

Beam = tuple[list[int], float]  # the tokens after the decoder's start, and the sum of their log-probabilities
Constraint = Callable[[str], bool]  # if the start of a text fails it, the whole text must fail it too
Count = Callable[[int, Sequence[Beam]], int]  # how many of its best beams are needed for the source at a position
Operation = Literal["generate", "generate_within", "score", "embed", "head"]


class Unconvertible(Exception):
    """An engine cannot load a model, or gives other results with it than transformers does."""


class PrefixScorer(Protocol):
    """Scores what may follow prefixes of the output, for one group of sources.

    A prefix is the index of its source within the group, followed by the output's tokens so far.
    """

    def log_probs(self, prefixes: Sequence[tuple[int, ...]], tokens: Sequence[int]) -> list[float]:
        """Return the log-probability of each token after its prefix."""

    def logits(self, prefixes: Sequence[tuple[int, ...]], options: Sequence[Sequence[int]]) -> np.ndarray:
        """Return (prefixes, options): the logits of each prefix's own candidate tokens."""


ScorerGroups = Iterator[tuple[list[int], PrefixScorer]]  # the indexes of some sources, with their scorer


class Engine(ABC):
    """Runs a model on token ids.

    An engine lists its `operations`. The generator gives any other operation to transformers.
    """

    operations: ClassVar[frozenset[Operation]] = frozenset({"generate"})
    workers = 1  # how many batches it runs side by side

    def __init__(self, tokenizer: Any, settings: Mapping[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._ends = np.ravel(settings["eos_token_id"]).tolist()
        self._width = settings["num_beams"]
        self._forced = settings.get("forced_bos_token_id")
        self._penalty = 1 if (penalty := settings.get("length_penalty")) is None else penalty
        self._loses_spaces = loses_spaces(tokenizer)

    def generate(self, sources: Sequence[list[int]], count: int = 1) -> list[list[Hypothesis]]:
        """Return up to `count` hypotheses for each source, best first. There are never more than there are beams."""
        found = self._search(sources, min(count, self._width))
        return [[self._hypothesis(*beam) for beam in beams] for beams in found]

    def generate_until(
        self, sources: Sequence[list[int]], wanted: Sequence[Callable[[str], bool]]
    ) -> list[list[Hypothesis]]:
        """Return each source's hypotheses down to the first whose text is wanted, or all if none is."""

        def count(source: int, beams: Sequence[Beam]) -> int:
            ranks = (rank for rank, (tokens, _) in enumerate(beams, start=1) if wanted[source](self._text(tokens)))
            return next(ranks, self._width)

        return [[self._hypothesis(*beam) for beam in beams] for beams in self._search_for(sources, count)]

    def generate_within(
        self, sources: Sequence[list[int]], constraints: Sequence[Constraint]
    ) -> list[list[Hypothesis]]:
        """For each source, return all hypotheses of a wide search among the texts that meet its constraint."""
        raise NotImplementedError

    def prefix_scorers(self, sources: Sequence[Sequence[int]]) -> AbstractContextManager[ScorerGroups]:
        """Encode the sources in groups of similar length, and give a scorer for each group. This is `score`."""
        raise NotImplementedError

    def embed(self, sources: Sequence[list[int]]) -> np.ndarray:
        """Return (sources, width): the embeddings of a model with a head."""
        raise NotImplementedError

    def head_scores(self, inputs: Sequence[HeadInput]) -> list[np.ndarray]:
        """Return the scores that the model's head gives each input. This is `head`."""
        raise NotImplementedError

    def recognizer(self, **settings: Any) -> TemplateFinder:
        """Return a recognizer of named entities that scores its templates with this model. This is `score` too."""
        raise NotImplementedError

    @property
    def most_prefixes(self) -> int:
        """How many prefixes a scorer can keep without computing some of them again."""
        raise NotImplementedError

    def running(self) -> AbstractContextManager[None]:
        """Return the context in which the engine must be called, which sets its precision and threads."""
        return nullcontext()

    def _search_for(self, sources: Sequence[list[int]], count: Count) -> list[list[Beam]]:
        """Return each source's best beams, as many as `count` asks for."""
        found = self._search(sources, self._width)
        return [beams[: count(source, beams)] for source, beams in enumerate(found)]

    @abstractmethod
    def _search(self, sources: Sequence[list[int]], count: int) -> list[list[Beam]]: ...

    def _hypothesis(self, tokens: list[int], log_prob: float) -> Hypothesis:
        score = log_prob / len(tokens) ** self._penalty
        return Hypothesis(self._text(tokens), score, tokens[-1] in self._ends, len(tokens), self._penalty)

    def _text(self, tokens: list[int]) -> str:
        # M2M100's language code is not among its special tokens.
        own = tokens[1:] if tokens[0] == self._forced else tokens
        # The clean-up would turn a target's "a , b" into "a, b".
        text = str(self._tokenizer.decode(own, skip_special_tokens=True, clean_up_tokenization_spaces=False))
        return (without_added_spaces(text) if self._loses_spaces else text).strip()
