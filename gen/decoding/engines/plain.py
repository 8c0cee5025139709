"""transformers' own `generate`, which every other engine is held against."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from functools import cached_property
from itertools import starmap
from math import inf
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers import BatchEncoding, GenerationConfig, PreTrainedTokenizerBase

from gen.copying.model import ShortlistModel
from gen.decoding.engines.base import Beam, Constraint, Engine, ScorerGroups
from gen.decoding.engines.constraints import Allows, constrained
from gen.decoding.engines.static_search import StaticSearch
from gen.decoding.settings import CONSTRAINED_BEAMS, LEAST_END
from gen.models.backbone import Precision
from gen.models.cuda_graphs import GraphRecorder
from gen.models.devices import predicting_in
from gen.models.families import family_of
from gen.models.head_arrays import scores_by_input
from gen.types import HeadInput, Hypothesis
from templates.ner.recognizer import Recognizer
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.device import limits
from templates.scoring.running import predicting
from templates.scoring.tree import encode_rows

_TOKEN_SETTINGS = ("bos_token_id", "decoder_start_token_id", "eos_token_id", "forced_bos_token_id", "pad_token_id")


class PlainEngine(Engine):
    """Runs a torch model with transformers. It can do every operation.

    Args:
        model: the model, which may be a copy with int8 layers.
        tokenizer: its tokenizer.
        precision: of the layers that are not in int8.
        length_penalty: the user's, for a constrained search. A greedy run's own settings have none.
    """

    operations = frozenset({"generate", "generate_within", "score", "embed", "head"})

    def __init__(
        self,
        model: Any,
        tokenizer: PreTrainedTokenizerBase,
        precision: Precision = "fp32",
        length_penalty: float | None = None,
        settings: GenerationConfig | None = None,
    ) -> None:
        self.model = model
        self._precision = precision
        self._length_penalty = length_penalty
        self._settings = settings or model.generation_config
        super().__init__(tokenizer, self._settings.to_dict())

    def generate_within(
        self, sources: Sequence[list[int]], constraints: Sequence[Constraint]
    ) -> list[list[Hypothesis]]:
        wide = self._wide
        found = wide._search(sources, wide._width, lambda index, tokens: constraints[index](wide._text(tokens)))
        return [list(starmap(wide._hypothesis, beams)) for beams in found]

    @contextmanager
    def prefix_scorers(self, sources: Sequence[Sequence[int]]) -> Iterator[ScorerGroups]:
        with predicting(self.model):
            decoders = family_of(self.model.config).prefix_decoders(self.model, sources)
            yield ((group, _TorchScorer(decoder)) for group, decoder in decoders)

    def embed(self, sources: Sequence[list[int]]) -> np.ndarray:
        with predicting(self.model):
            return np.asarray(self.model.embed(self.model.batch(list(map(HeadInput, sources)))).cpu())

    def head_scores(self, inputs: Sequence[HeadInput]) -> list[np.ndarray]:
        with predicting(self.model):
            scores = self.model(*self.model.batch(inputs)).cpu().numpy()
        return scores_by_input(scores, inputs)

    def recognizer(self, **settings: Any) -> Recognizer:
        return Recognizer(self.model, self._tokenizer, **settings)

    @property
    def most_prefixes(self) -> int:
        return limits(self.model.device).kept_nodes

    def running(self) -> AbstractContextManager[None]:
        return predicting_in(self._precision, self.model.device.type)

    @cached_property
    def _wide(self) -> "PlainEngine":
        """This engine with more beams. A narrow search would hold only the starts of texts that are too long."""
        settings = deepcopy(self._settings)
        if not settings.do_sample:
            settings.update(
                num_beams=max(settings.num_beams, CONSTRAINED_BEAMS),
                length_penalty=self._length_penalty,
                early_stopping=False,  # or the shortest texts would fill the beams
            )
        return type(self)(self.model, self._tokenizer, self._precision, settings=settings)

    def _search(self, sources: Sequence[list[int]], count: int, allows: Allows | None = None) -> list[list[Beam]]:
        settings = deepcopy(self._settings)
        return search_beams(self.model, self._batch(sources), settings, count, allows)

    def _batch(self, sources: Sequence[list[int]]) -> BatchEncoding:
        batch: BatchEncoding = self._tokenizer.pad({"input_ids": list(sources)}, return_tensors="pt")
        return batch.to(self.model.device)


class _TorchScorer:
    """Gives a torch decoder's scores as plain numbers."""

    def __init__(self, decoder: PrefixDecoder) -> None:
        self._decoder = decoder

    def log_probs(self, prefixes: Sequence[tuple[int, ...]], tokens: Sequence[int]) -> list[float]:
        return self._decoder.log_probs(prefixes, tokens).tolist()

    def logits(self, prefixes: Sequence[tuple[int, ...]], options: Sequence[Sequence[int]]) -> np.ndarray:
        return self._decoder.logits(prefixes, options).cpu().numpy()


class GraphEngine(PlainEngine):
    """Searches with T5, BART or mBART on a GPU, by recording one step of `StaticSearch` and replaying it."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._record = GraphRecorder(self.model.device).record
        self._lock = Lock()  # the recorded steps share their memory

    def _search(self, sources: Sequence[list[int]], count: int, allows: Allows | None = None) -> list[list[Beam]]:
        if allows:
            return super()._search(sources, count, allows)
        with self._lock, predicting(self.model):
            states, is_token = encode_rows(self.model, sources)
            return StaticSearch(self.model, self._settings, states, is_token.bool()).run(count, self._record)


class ShortlistEngine(PlainEngine):
    """Searches a copying model over a vocabulary shortlist: the tokens of a batch's sources, and the model's own.

    Any other token is less likely than each of these, so the search is the same.
    """

    def _search(self, sources: Sequence[list[int]], count: int, allows: Allows | None = None) -> list[list[Beam]]:
        model = self.model
        settings = deepcopy(self._settings)
        batch = self._batch(sources)
        named = {key: token for key in _TOKEN_SETTINGS if (token := getattr(settings, key)) is not None}
        tokens = sorted({*model.config.own_vocabulary, *named.values(), *batch["input_ids"].unique().tolist()})
        settings.update(**{key: tokens.index(token) for key, token in named.items()})
        shortlisted = ShortlistModel(model, torch.tensor(tokens, device=model.device), settings.num_beams)
        shortlisted.generation_config = settings
        real = [*tokens, self._settings.pad_token_id]
        by_place = allows and (lambda source, places: allows(source, [real[place] for place in places]))
        found = search_beams(shortlisted, batch, settings, count, by_place, _without_the_rest)
        return [[([real[place] for place in places], total) for places, total in beams] for beams in found]


def _without_the_rest(_: Tensor, scores: Tensor) -> Tensor:
    scores[:, -1] = -torch.inf
    return scores


def search_beams(
    model: Any,
    batch: Mapping[str, Any],
    settings: GenerationConfig,
    count: int,
    allows: Allows | None,
    *more: Callable[[Tensor, Tensor], Tensor],
    before: Sequence[Callable[[Tensor, Tensor], Tensor]] = (),
) -> list[list[Beam]]:
    """Return each source's best `count` beams. The logits processors `before` change the scores, and `more` do not."""
    totals = _LogProbTotals(settings)
    # The totals need the scores renormalised, and that is too costly to do twice. Sampling does it last.
    settings.update(num_return_sequences=count, renormalize_logits=settings.renormalize_logits and settings.do_sample)
    processors = [*before, totals, *more, *constrained(settings, allows)]
    sequences = model.eval().generate(**batch, generation_config=settings, logits_processor=processors)
    beams = list(totals.beams(sequences, count))
    by_source = [beams[start : start + count] for start in range(0, len(beams), count)]
    if not allows:
        return [[beam for beam, _ in own] for own in by_source]
    # A search that runs out of choices fills its beams with anything.
    whole = (
        [beam for beam, end in own if end >= LEAST_END and allows(at, beam[0])] for at, own in enumerate(by_source)
    )
    return [ended or [own[0][0]] for ended, own in zip(whole, by_source, strict=True)]


class _LogProbTotals:
    """A logits processor that adds up the log-probabilities along each beam.

    `generate` gives a sequence's score only with those of the whole vocabulary at every step, which take gigabytes.
    """

    def __init__(self, settings: GenerationConfig) -> None:
        self._width = settings.num_beams
        self._ends = torch.tensor(settings.eos_token_id).flatten().tolist()
        self._normalises = settings.renormalize_logits or settings.num_beams == 1
        self._steps: list[tuple[Tensor, Tensor, Tensor]] = []  # the beams, their totals, the ends' log-probabilities
        self._last = torch.empty(0)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        beams = input_ids.unflatten(0, (-1, self._width))  # (sources, beams, tokens)
        totals = scores.new_zeros(beams.shape[:2])
        if self._steps:
            earlier, earlier_totals, _ = self._steps[-1]
            parents = (beams[:, :, None, :-1] == earlier[:, None]).all(dim=3).int().argmax(dim=2)
            sources = torch.arange(len(beams), device=beams.device)[:, None]
            totals = earlier_totals[sources, parents] + self._last[sources, parents, beams[..., -1]]
        scores = scores.log_softmax(dim=1) if self._normalises else scores
        self._last = scores.unflatten(0, (-1, self._width))
        self._steps.append((beams.clone(), totals, self._last[..., self._ends]))
        return scores

    def beams(self, sequences: Tensor, count: int) -> Iterator[tuple[Beam, float]]:
        """Each sequence that the search returned, without its start and its padding, and its last log-probability."""
        # Read at once, since each number that is fetched from a GPU waits for it.
        steps = [[part.cpu().numpy() for part in step] for step in self._steps]
        finals = self._last.gather(2, sequences[:, -1].reshape(-1, 1, count).expand(-1, self._width, -1)).cpu().numpy()
        for row, sequence in enumerate(sequences.tolist()):
            source, rank = divmod(row, count)
            length = next((at for at, token in enumerate(sequence) if at and token in self._ends), len(sequence) - 1)
            beams, totals, ends = steps[length - 1]
            last = sequence[length]
            if sequence[:length] not in (running := beams[source].tolist()):  # padding, for want of another sequence
                yield (sequence[1 : length + 1], -inf), -inf
                continue
            parent = running.index(sequence[:length])
            step = ends[source, parent, self._ends.index(last)] if last in self._ends else finals[source, parent, rank]
            yield (sequence[1 : length + 1], float(totals[source, parent] + step)), float(step)


class SamplingFrom(TorchFunctionMode):
    """Makes transformers sample from a generator of our own in this thread. The global one is the caller's."""

    def __init__(self, rng: torch.Generator | None) -> None:
        super().__init__()
        self._rng = rng

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}) | ({"generator": self._rng} if func is torch.multinomial else {}))
