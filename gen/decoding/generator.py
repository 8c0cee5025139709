"""A model as tasks use it: prompts in, and hypotheses or the scores of candidates out."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from gen.config.schema import Config
from gen.decoding.batching import Batcher, Search
from gen.decoding.engines.constraints import Constraint
from gen.decoding.engines.plain import PlainEngine
from gen.decoding.engines.selection import EngineChoice, choose
from gen.decoding.settings import DEFAULT_BEAMS, generation_config
from gen.models.tokenization import EXAMPLES_TRUNCATED, Encoded, PromptEncoder
from gen.types import Hypothesis, Prompt
from gen.utils.console import Counts
from gen.utils.sequences import in_chunks
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.running import decoders, predicting, start_token

T = TypeVar("T")
_CONSTRAINED_BEAMS = 16
_CANDIDATES_AT_ONCE = 400  # of all inputs, whose nodes attend over each other if only to mask them


@dataclass(frozen=True)
class Job:
    """All that changes while one call predicts. `advance` takes a number of finished rows."""

    advance: Callable[[int], object] = lambda rows: None
    counts: Counts = field(default_factory=Counts)
    rng: torch.Generator | None = None

    def silent(self) -> "Job":
        """For a further look at rows that have been counted."""
        return Job(rng=self.rng)


class Generator:
    """A model with its tokenizer and engine. It keeps nothing of a call, so threads can share it."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        config: Config,
        weights_digest: Callable[[], str] | None = None,
    ) -> None:
        self.model, self.tokenizer, self._config = model, tokenizer, config
        self._weights_digest = weights_digest if config.generates else None
        self.encoder = PromptEncoder(tokenizer, model.config, config)
        # On the model itself, so that a run generates in the same way under plain transformers.
        model.generation_config = generation_config(model, tokenizer, self.encoder.literal.target_frame, config)
        self._built: dict[object, Any] = {}
        self._lock = Lock()

    def once(self, key: object, build: Callable[[], T]) -> T:
        """Something that is costly to build for this model, and does not change afterwards."""
        with self._lock:
            if key not in self._built:
                self._built[key] = build()
        built: T = self._built[key]
        return built

    @property
    def choice(self) -> EngineChoice:
        decoding = self._config.decoding
        return self.once(choose, lambda: choose(self.model, self.tokenizer, decoding, self._weights_digest))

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

        return self._sampled(partial(self._search, inputs, self._constrained_batcher, search), job, samples)

    def _search(self, inputs: Sequence[Encoded], batcher: Batcher, search: Search, job: Job) -> list[list[Hypothesis]]:
        with _SamplingFrom(job.rng) if self._config.decoding.do_sample else nullcontext():
            return batcher.generate([each.ids for each in inputs], search, job.advance)

    def _sampled(self, search: Callable[[Job], list[list[Hypothesis]]], job: Job, count: int) -> list[list[Hypothesis]]:
        if not (self._config.decoding.do_sample and count > 1):
            return search(job)
        samples = [search(job.silent() if again else job) for again in range(count)]
        return [sorted(chain(*each), key=lambda sample: -sample.score) for each in zip(*samples, strict=True)]

    def _counted(self, found: list[list[Hypothesis]], job: Job) -> list[list[Hypothesis]]:
        limit = self.model.generation_config.max_new_tokens
        remedy = f"[was|were] stopped at {limit} tokens. For longer ones, raise decoding.max_new_tokens."
        job.counts.add(sum(not best.has_ended for best, *_ in found), "prediction[|s]", remedy, of=len(found))
        return found

    def score(
        self, inputs: Sequence[Encoded], candidates: Sequence[str], job: Job, prune: float = 0
    ) -> list[list[float]]:
        """For each input, the log-probability of each candidate. Some that sum to `prune` of the best get -inf."""
        targets, scores = [each.ids for each in self.encoder.targets(candidates)], dict[int, list[float]]()
        start = start_token(self.model, targets[0])
        order = sorted(range(len(inputs)), key=lambda at: len(inputs[at].ids))
        with predicting(self.model):
            for chunk in in_chunks(order, max(_CANDIDATES_AT_ONCE // len(targets), 1)):
                for group, decoder in decoders(self.model, [inputs[at].ids for at in chunk], tree=True):
                    found = _best_first(decoder, len(group), start, targets, prune)
                    scores.update(zip((chunk[at] for at in group), found, strict=True))
                job.advance(len(chunk))
        return [scores[position] for position in range(len(inputs))]

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self.choice.engine.workers, self._config.decoding, self.model.device.type)

    @cached_property
    def _constrained_batcher(self) -> Batcher:
        return Batcher(1, self._config.decoding, self.model.device.type, _CONSTRAINED_BEAMS // DEFAULT_BEAMS)

    @cached_property
    def _constrained_engine(self) -> PlainEngine:
        """CTranslate2 takes no constraint. A narrow search would hold only the starts of texts that are too long."""
        settings, own = deepcopy(self.model.generation_config), self.choice.engine
        if not settings.do_sample:
            beams, penalty = max(settings.num_beams, _CONSTRAINED_BEAMS), self._config.decoding.length_penalty
            settings.update(num_beams=beams, length_penalty=penalty, early_stopping=bool(settings.early_stopping))
        return (type(own) if isinstance(own, PlainEngine) else PlainEngine)(self.model, self.tokenizer, settings)


def _best_first(decoder: PrefixDecoder, sources: int, start: int, targets: Sequence[list[int]], prune: float) -> Any:
    """Reads a target's next token only while it may still matter. Its probability can only fall as it grows."""
    lengths, totals = np.array(list(map(len, targets))), np.zeros((sources, len(targets)))
    read = np.zeros_like(totals, dtype=int)
    while True:
        shares = np.where(read < lengths, np.exp(totals - totals.max(axis=1, keepdims=True)), 0)
        with_all_below = np.take_along_axis(np.sort(shares).cumsum(axis=1), shares.argsort().argsort(), axis=1)
        if not (live := np.argwhere((read < lengths) & (with_all_below >= prune)).tolist()):
            return np.where(read == lengths, totals, -np.inf).tolist()
        prefixes = [(source, start, *targets[each][: read[source, each]]) for source, each in live]
        tokens, places = [targets[each][read[source, each]] for source, each in live], tuple(np.transpose(live))
        totals[places] += decoder.log_probs(prefixes, tokens).tolist()
        read[places] += 1


class _SamplingFrom(TorchFunctionMode):
    """Makes transformers sample from a generator of our own in this thread. The global one is the caller's."""

    def __init__(self, rng: torch.Generator | None) -> None:
        super().__init__()
        self._rng = rng

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}) | ({"generator": self._rng} if func is torch.multinomial else {}))
