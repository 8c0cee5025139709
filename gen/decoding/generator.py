"""The model as a task uses it: prompts go in, and generated texts or the scores of candidates come out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gen.config.schema import Config
from gen.decoding.batching import Batcher, Search, bytes_per_token
from gen.decoding.candidates import candidate_scores
from gen.decoding.engines.base import Constraint, Engine, Operation, ScorerGroups
from gen.decoding.engines.kinds import EngineRequest
from gen.decoding.engines.selection import EngineChoice, choose, fallback
from gen.decoding.settings import CONSTRAINED_BEAMS, DEFAULT_BEAMS, search_settings
from gen.models.backbone import Backbone
from gen.models.chat_prompts import prompt_encoder
from gen.models.label_vectors import LabelVectors
from gen.models.tokenization import EXAMPLES_TRUNCATED, Encoded
from gen.types import HeadExample, HeadInput, Hypothesis, Loss, Prompt, TargetExample
from gen.utils.console import Counts
from templates.scoring.yielding import yield_point

if TYPE_CHECKING:
    import torch

    from templates.ner.finder import TemplateFinder

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """The state of one call that predicts. `advance` takes a number of finished rows."""

    advance: Callable[[int], object] = lambda rows: None
    counts: Counts = field(default_factory=Counts)
    rng: torch.Generator | None = None
    diagnoses: bool = False  # so the model is run even on rows that a rule answers

    def silent(self) -> Job:
        """Return a job for a second pass over rows that have been counted already."""
        return Job(rng=self.rng)

    def in_steps(self, rows: int, steps: int) -> Job:
        """Return a job that is told of finished steps, of which `steps` are as much work as `rows` rows."""
        remainder = 0

        def advance(finished: int) -> None:
            nonlocal remainder
            whole, remainder = divmod(remainder + finished * rows, steps)
            self.advance(whole)

        return self if rows == steps else replace(self, advance=advance)


class Generator:
    """A model with its tokenizer and its engine. It keeps no state of a call, so threads can share it.

    A task uses `traits`, `encoder` and the methods. It does not use `backbone`, which holds the torch model.

    Args:
        backbone: the model and its tokenizer.
        config: the settings for lengths and decoding.
        allows_int8: whether `decoding.precision: auto` may use int8.
    """

    def __init__(self, backbone: Backbone, config: Config, *, allows_int8: bool = False) -> None:
        self.backbone = backbone
        self.traits = backbone.traits
        self.encoder = prompt_encoder(backbone.codec, backbone.traits, config)
        self.settings = search_settings(backbone.traits, config)
        backbone.generate_with(self.settings)
        self._config = config
        self._request = EngineRequest(backbone, config, self.settings, allows_int8)
        self._built: dict[object, Any] = {}
        self._lock = RLock()

    @property
    def choice(self) -> EngineChoice:
        """The engine that predicts. It is loaded on first use."""
        return self.once(choose, lambda: choose(self._request))

    @property
    def has_accelerator(self) -> bool:
        """Whether the model runs on a GPU, so that the CPU can prepare the next batch meanwhile."""
        return self.backbone.device != "cpu"

    def predicting(self) -> AbstractContextManager[None]:
        """Return the context in which predictions are made."""
        return self.choice.engine.running()

    def once(self, key: object, build: Callable[[], T]) -> T:
        """Return what `build` gives, and keep it for the next call with this key."""
        with self._lock:
            if key not in self._built:
                self._built[key] = build()
        built: T = self._built[key]
        return built

    def pause(self) -> None:
        """Let a server answer other requests, or stop this one. Call this between the steps of long work."""
        yield_point()

    def encode(self, prompts: Sequence[Prompt], job: Job) -> list[Encoded]:
        """Return the model's inputs, truncated to `lengths`."""
        inputs = self.encoder.prompts(prompts)
        truncated = sum(encoded.was_truncated for encoded in inputs)
        limit = f"(lengths.source={self._config.lengths.source})."
        job.counts.add(truncated, "source[|s]", limit, of=len(inputs), warns=False, opening="Truncated ")
        job.counts.add(sum(encoded.examples_truncated for encoded in inputs), *EXAMPLES_TRUNCATED)
        return inputs

    def token_text(self, token: int) -> str:
        """Return the text of one token, also of a special one."""
        return str(self.backbone.codec.decode([token], skip_special_tokens=False))

    def generate(self, inputs: Sequence[Encoded], job: Job, count: int = 1) -> list[list[Hypothesis]]:
        """Return up to `count` hypotheses for each input, best first."""
        engine = self._engine_for("generate")
        search = partial(self._search, inputs, self._batcher, lambda sources, _: engine.generate(sources, count))
        return self._counted(self._sampled(search, job, count), job)

    def generate_until(
        self, inputs: Sequence[Encoded], job: Job, wanted: Sequence[Constraint]
    ) -> list[list[Hypothesis]]:
        """Return each input's hypotheses down to the best one whose text is wanted, or all of them."""
        engine = self._engine_for("generate")

        def search(sources: list[list[int]], batch: list[int]) -> list[list[Hypothesis]]:
            return engine.generate_until(sources, [wanted[index] for index in batch])

        return self._counted(self._search(inputs, self._batcher, search, job), job)

    def generate_within(
        self, inputs: Sequence[Encoded], job: Job, constraints: Sequence[Constraint], samples: int = 1
    ) -> list[list[Hypothesis]]:
        """Return each input's hypotheses from a wide search among the texts that meet its constraint."""
        engine = self._engine_for("generate_within")

        def search(sources: list[list[int]], batch: list[int]) -> list[list[Hypothesis]]:
            return engine.generate_within(sources, [constraints[index] for index in batch])

        with engine.running():
            return self._sampled(partial(self._search, inputs, self._constrained_batcher, search), job, samples)

    def score(
        self, inputs: Sequence[Encoded], candidates: Sequence[str], job: Job, prune: float = 0
    ) -> list[list[float]]:
        """Return the log-probability of each candidate text for each input.

        Candidates that together have under `prune` times the probability of the best may get minus infinity.
        """
        sources = [encoded.ids for encoded in inputs]
        targets = [encoded.ids for encoded in self.encoder.targets(candidates)]
        return candidate_scores(self._engine_for("score"), sources, targets, self.traits.start, prune, job.advance)

    def prefix_scorers(self, sources: Sequence[Sequence[int]]) -> AbstractContextManager[ScorerGroups]:
        """Give groups of the sources, each with a scorer of next tokens. A task can build its own search on it."""
        return self._engine_for("score").prefix_scorers(sources)

    def embed(self, inputs: Sequence[Encoded], job: Job) -> np.ndarray:
        """Return (inputs, width): the embeddings of a model with a head."""
        engine = self._engine_for("embed")
        sources = [encoded.ids for encoded in inputs]
        found = self._batcher.generate(sources, lambda batch, _: engine.embed(batch), job.advance, is_one_pass=True)
        return np.stack(found)

    def head_scores(self, inputs: Sequence[HeadInput], job: Job) -> list[np.ndarray]:
        """Return the scores that the model's head gives each input."""
        engine = self._engine_for("head")

        def scores(_: list[list[int]], batch: list[int]) -> list[np.ndarray]:
            yield_point()
            return engine.head_scores([inputs[index] for index in batch])

        return self._batcher.generate([given.ids for given in inputs], scores, job.advance, is_one_pass=True)

    @property
    def head_labels(self) -> list[str]:
        """The labels of a model with a head, in the order of their scores."""
        return self.backbone.head_labels

    def set_span_labels(self, words: Mapping[str, str], nested: bool) -> None:
        """Give a model that scores spans these labels. One that it lacks starts from the embedding of its words."""
        model: Any = self.backbone.model
        inputs = self.encode([Prompt(word) for word in words.values()], Job())
        model.set_span_labels(list(words), self.embed(inputs, Job()), nested)

    @property
    def label_vectors(self) -> LabelVectors:
        """The label vectors of a model that has them. Setting them replaces the model's labels."""
        return self.backbone.label_vectors

    @label_vectors.setter
    def label_vectors(self, vectors: LabelVectors) -> None:
        model: Any = self.backbone.model
        model.set_label_vectors(vectors)

    def recognizer(self, **settings: Any) -> TemplateFinder:
        """Return what finds entities by scoring templates with this model. In torch, that is a `Recognizer`."""
        return self._engine_for("score").recognizer(**settings)

    def target_loss(self, examples: Sequence[TargetExample]) -> Loss:
        """Return the summed loss of writing the examples' targets."""
        model = self.backbone.model
        family = self.backbone.family
        padding = self.backbone.tokenizer.pad_token_id
        if not model.training:
            return family.target_loss(model, examples, padding, 0)
        smoothing = self._config.training.label_smoothing_factor
        return self.once("training loss", lambda: family.training_loss(model, padding, smoothing))(examples)

    def head_loss(self, examples: Sequence[HeadExample], noise: float) -> Loss:
        """Return the summed loss of a model with a head. `noise` is the assumed fraction of wrong targets."""
        return self.backbone.family.head_loss(self.backbone.model, examples, noise)

    def _engine_for(self, operation: Operation) -> Engine:
        engine = self.choice.engine
        if operation in engine.operations:
            return engine
        return self.once((fallback, operation), lambda: fallback(self._request, operation))

    def _search(self, inputs: Sequence[Encoded], batcher: Batcher, search: Search, job: Job) -> list[list[Hypothesis]]:
        with self._sampling_from(job.rng):
            return batcher.generate([encoded.ids for encoded in inputs], search, job.advance)

    def _sampling_from(self, rng: torch.Generator | None) -> AbstractContextManager[Any]:
        if not self._config.decoding.do_sample:
            return nullcontext()
        from gen.decoding.engines.plain import SamplingFrom

        return SamplingFrom(rng)

    def _sampled(self, search: Callable[[Job], list[list[Hypothesis]]], job: Job, count: int) -> list[list[Hypothesis]]:
        if not (self._config.decoding.do_sample and count > 1):
            return search(job)
        samples = [search(job.silent() if again else job) for again in range(count)]
        return [sorted(chain(*own), key=lambda sample: -sample.score) for own in zip(*samples, strict=True)]

    def _counted(self, found: list[list[Hypothesis]], job: Job) -> list[list[Hypothesis]]:
        limit = self.settings["max_new_tokens"]
        remedy = f"[was|were] stopped at {limit} tokens. For longer ones, raise decoding.max_new_tokens."
        job.counts.add(sum(not best.has_ended for best, *_ in found), "prediction[|s]", remedy, of=len(found))
        return found

    @cached_property
    def _batcher(self) -> Batcher:
        token_bytes = bytes_per_token(self.traits.width, self.settings["num_beams"])
        return Batcher(self.choice.engine.workers, self._config.decoding, self.backbone.device, token_bytes)

    @cached_property
    def _constrained_batcher(self) -> Batcher:
        token_bytes = bytes_per_token(self.traits.width, max(self.settings["num_beams"], CONSTRAINED_BEAMS))
        return Batcher(1, self._config.decoding, self.backbone.device, token_bytes, CONSTRAINED_BEAMS // DEFAULT_BEAMS)
