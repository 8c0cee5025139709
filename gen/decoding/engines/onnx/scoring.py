"""Scores candidates and the templates of entities with a T5 or a BART on ONNX Runtime."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gen.decoding.engines.base import ScorerGroups
from gen.decoding.engines.onnx.decoders import KEPT_NODES, NODES_AT_ONCE, OnnxGenerator
from gen.decoding.engines.onnx.session import PROPOSER, Session, open_session
from gen.models.backbone import Backbone
from templates.ner.examples import NerExample
from templates.ner.finder import Group, ModelFormat, TemplateFinder
from templates.ner.proposals import Proposals
from templates.text.tokens import LiteralTokenizer


class OnnxScorer(OnnxGenerator):
    """Also scores candidates, which needs a decoder that gives the probability of every token."""

    operations = frozenset({"generate", "generate_within", "score"})

    def __init__(
        self, folder: Path, backbone: Backbone, settings: Mapping[str, Any], length_penalty: float | None = None
    ) -> None:
        super().__init__(folder, backbone, settings, length_penalty)
        self._traits = backbone.traits
        self._proposer = open_session(folder / PROPOSER) if (folder / PROPOSER).exists() else None

    def recognizer(self, **settings: Any) -> TemplateFinder:
        traits = self._traits
        tokenizer = LiteralTokenizer(self._tokenizer, traits.frames)
        model = ModelFormat(tokenizer, traits.start, traits.max_position_embeddings)
        return _OnnxFinder(self, self._proposer, model, **settings)

    @contextmanager
    def prefix_scorers(self, sources: Sequence[Sequence[int]]) -> Iterator[ScorerGroups]:
        yield self.groups(sources, NODES_AT_ONCE)

    @property
    def most_prefixes(self) -> int:
        return KEPT_NODES


class _OnnxFinder(TemplateFinder):
    def __init__(self, engine: OnnxScorer, proposer: Session | None, model: ModelFormat, /, **settings: Any) -> None:
        super().__init__(model, **settings)
        self._engine = engine
        self._proposer = None if self._settings.proposer is False else proposer

    def _groups(self, examples: Sequence[NerExample], sources: list[list[int]], in_one_pass: bool) -> Iterator[Group]:
        for indexes, decoder in self._engine.groups(sources, NODES_AT_ONCE):
            proposals = None
            if self._proposer and not in_one_pass:
                own = [examples[index] for index in indexes]
                labels = json.loads(self._proposer.metadata["labels"])
                score = partial(decoder.span_log_probs, self._proposer)
                proposals = Proposals(own, self._settings.max_words, len(self._frame.before), labels, score)
            yield Group(indexes, decoder, proposals)
