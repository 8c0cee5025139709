"""A model as tasks use it: prompts in, and hypotheses or the scores of candidates out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

from gen.config.schema import Config
from gen.decoding.batching import Batcher, Search, bytes_per_token
from gen.decoding.engines.base import Constraint
from gen.decoding.engines.selection import EngineChoice, choose
from gen.decoding.settings import DEFAULT_BEAMS, search_settings
from gen.models.backbone import Backbone
from gen.models.tokenization import EXAMPLES_TRUNCATED, Encoded, PromptEncoder
from gen.types import Hypothesis, Prompt
from gen.utils.console import Counts

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from gen.decoding.engines.plain import PlainEngine

T = TypeVar("T")
_CONSTRAINED_BEAMS = 16


@dataclass(frozen=True)
class Job:
    """All that changes while one call predicts. `advance` takes a number of finished rows."""

    advance: Callable[[int], object] = lambda rows: None
    counts: Counts = field(default_factory=Counts)
    rng: torch.Generator | None = None
    diagnoses: bool = False  # so the model is wanted even on rows that a rule answers

    def silent(self) -> Job:
        """For a further look at rows that have been counted."""
        return Job(rng=self.rng)


class Generator:
    """A model with its tokenizer and engine. It keeps nothing of a call, so threads can share it.

    It imports torch only where that is needed, which for free text on CTranslate2 is nowhere.
    """

    def __init__(self, backbone: Backbone, config: Config) -> None:
        self.backbone, self._config = backbone, config
        self.encoder = PromptEncoder(backbone.codec, backbone.traits, config)
        self.settings = search_settings(backbone.traits, config)
        backbone.generate_with(self.settings)
        self._built: dict[object, Any] = {}
        self._lock = RLock()

    @property
    def model(self) -> PreTrainedModel:
        """As it predicts: that of a finished run may have int8 layers."""
        return (self.backbone.saved and self.choice.model) or self.backbone.model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self.backbone.tokenizer

    def predicting(self) -> AbstractContextManager[None]:
        """The precision and the kernels for the engine."""
        return nullcontext() if self.choice.model is None else self._under_torch()

    def once(self, key: object, build: Callable[[], T]) -> T:
        """Something that is costly to build for this model, and does not change afterwards."""
        with self._lock:
            if key not in self._built:
                self._built[key] = build()
        built: T = self._built[key]
        return built

    @property
    def choice(self) -> EngineChoice:
        return self.once(choose, lambda: choose(self.backbone, self._config, self.settings))

    def encode(self, prompts: Sequence[Prompt], job: Job) -> list[Encoded]:
        inputs, limit = self.encoder.prompts(prompts), f"(lengths.source={self._config.lengths.source})."
        truncated = sum(each.was_truncated for each in inputs)
        job.counts.add(truncated, "source[|s]", limit, of=len(inputs), warns=False, opening="Cut ")
        job.counts.add(sum(each.examples_truncated for each in inputs), *EXAMPLES_TRUNCATED)
        return inputs

    def generate(self, inputs: Sequence[Encoded], job: Job, count: int = 1) -> list[list[Hypothesis]]:
        """For each input, up to `count` hypotheses, best first."""
        search = partial(self._search, inputs, self._batcher, lambda own, _: self.choice.engine.generate(own, count))
        return self._counted(self._sampled(search, job, count), job)

    def generate_until(
        self, inputs: Sequence[Encoded], job: Job, wanted: Sequence[Constraint]
    ) -> list[list[Hypothesis]]:
        """For each input, the hypotheses down to the best whose text is wanted, or all."""

        def search(sources: list[list[int]], batch: list[int]) -> list[list[Hypothesis]]:
            return self.choice.engine.generate_until(sources, [wanted[at] for at in batch])

        return self._counted(self._search(inputs, self._batcher, search, job), job)

    def generate_within(
        self, inputs: Sequence[Encoded], job: Job, constraints: Sequence[Constraint], samples: int = 1
    ) -> list[list[Hypothesis]]:
        """For each input, all the hypotheses of a wide search among the texts that meet its constraint."""

        def search(sources: list[list[int]], batch: list[int]) -> list[list[Hypothesis]]:
            return self._constrained_engine.generate_within(sources, [constraints[at] for at in batch])

        with self._under_torch():
            return self._sampled(partial(self._search, inputs, self._constrained_batcher, search), job, samples)

    def _under_torch(self) -> AbstractContextManager[None]:
        from gen.models.devices import float_precision, predicting_in

        return predicting_in(float_precision(self._config.decoding, self.backbone), self.backbone.device)

    def _search(self, inputs: Sequence[Encoded], batcher: Batcher, search: Search, job: Job) -> list[list[Hypothesis]]:
        with self._sampling_from(job.rng):
            return batcher.generate([each.ids for each in inputs], search, job.advance)

    def _sampling_from(self, rng: torch.Generator | None) -> AbstractContextManager[Any]:
        if not self._config.decoding.do_sample:
            return nullcontext()
        from gen.decoding.engines.plain import SamplingFrom

        return SamplingFrom(rng)

    def _sampled(self, search: Callable[[Job], list[list[Hypothesis]]], job: Job, count: int) -> list[list[Hypothesis]]:
        if not (self._config.decoding.do_sample and count > 1):
            return search(job)
        samples = [search(job.silent() if again else job) for again in range(count)]
        return [sorted(chain(*each), key=lambda sample: -sample.score) for each in zip(*samples, strict=True)]

    def _counted(self, found: list[list[Hypothesis]], job: Job) -> list[list[Hypothesis]]:
        limit = self.settings["max_new_tokens"]
        remedy = f"[was|were] stopped at {limit} tokens. For longer ones, raise decoding.max_new_tokens."
        job.counts.add(sum(not best.has_ended for best, *_ in found), "prediction[|s]", remedy, of=len(found))
        return found

    def score(
        self, inputs: Sequence[Encoded], candidates: Sequence[str], job: Job, prune: float = 0
    ) -> list[list[float]]:
        """For each input, the log-probability of each candidate. Some that sum to `prune` of the best get -inf."""
        from gen.decoding.candidates import candidate_scores

        targets = [each.ids for each in self.encoder.targets(candidates)]
        return candidate_scores(self.model, [each.ids for each in inputs], targets, prune, job.advance)

    @cached_property
    def _batcher(self) -> Batcher:
        token_bytes = bytes_per_token(self.backbone.traits.width, self.settings["num_beams"])
        return Batcher(self.choice.engine.workers, self._config.decoding, self.backbone.device, token_bytes)

    @cached_property
    def _constrained_batcher(self) -> Batcher:
        token_bytes = bytes_per_token(self.backbone.traits.width, max(self.settings["num_beams"], _CONSTRAINED_BEAMS))
        return Batcher(1, self._config.decoding, self.backbone.device, token_bytes, _CONSTRAINED_BEAMS // DEFAULT_BEAMS)

    @cached_property
    def _constrained_engine(self) -> PlainEngine:
        """CTranslate2 takes no constraint. A narrow search would hold only the starts of texts that are too long."""
        from gen.decoding.engines.plain import PlainEngine

        settings, own = deepcopy(self.model.generation_config), self.choice.engine
        if not settings.do_sample:
            beams, penalty = max(settings.num_beams, _CONSTRAINED_BEAMS), self._config.decoding.length_penalty
            settings.update(num_beams=beams, length_penalty=penalty, early_stopping=bool(settings.early_stopping))
        return (type(own) if isinstance(own, PlainEngine) else PlainEngine)(self.model, self.tokenizer, settings)
