"""A beam search whose steps have fixed shapes and read nothing from the device, so that a GPU can replay them.

It finds what transformers' `generate` finds. The beams of a source are decoded as one tree: they share the source's
keys and values, and a mask tells each beam which cached tokens are its own. So no cache is copied or reordered.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, EncoderDecoderCache, GenerationConfig

from gen.decoding.engines.base import Beam
from templates.scoring import families
from templates.scoring.device import to_device

_FIRST_CAPACITY = 32  # steps. It is doubled when a search needs more

Record = Callable[[Callable[[], None]], Callable[[], None]]


class StaticSearch:
    """One search of a batch.

    Args:
        model: a model for which `families.reads_trees` is true.
        settings: the settings of the search. They must not ask for sampling.
        encoded: (sources, tokens, width), the encoder's states.
        is_token: (sources, tokens), false for padding.
    """

    def __init__(self, model: Any, settings: GenerationConfig, encoded: Tensor, is_token: Tensor) -> None:
        self._model = model
        self._settings: Any = settings
        self._encoded = encoded
        self._reads = is_token[:, None]
        self._width = settings.num_beams
        self._limit: int = self._settings.max_new_tokens
        self._penalty = 1.0 if settings.length_penalty is None else settings.length_penalty
        self._cache = _SlotCache()
        self._past = EncoderDecoderCache(self._cache, DynamicCache())
        device = encoded.device
        shape = (len(encoded), self._width)
        self._ends = to_device(np.ravel(settings.eos_token_id), device)
        self._suppressed = to_device(settings.suppress_tokens or [], device)
        self._beam_numbers = torch.arange(self._width, device=device)
        self._positions = torch.arange(self._limit + 1, device=device)

        # A step changes these in place. Tokens begin with the decoder's start, and are padded with -1.
        self._written = torch.zeros(1, dtype=torch.long, device=device)
        self._tokens = torch.full((*shape, self._limit + 1), -1, device=device)
        self._tokens[:, :, 0] = self._settings.decoder_start_token_id
        self._totals = torch.full(shape, -torch.inf, device=device)
        self._totals[:, 0] = 0
        self._sees = torch.zeros((*shape, 0), dtype=torch.bool, device=device)
        self._finished_tokens = self._tokens.clone()
        self._finished_totals = torch.full(shape, -torch.inf, device=device)
        self._finished_scores = self._finished_totals.clone()
        self._is_open = torch.ones((len(encoded), 1), dtype=torch.bool, device=device)

    def run(self, count: int, record: Record) -> list[list[Beam]]:
        """Return each source's best `count` beams. `record` turns the step into a function that repeats it."""
        capacity = 0
        step: Callable[[], None] | None = None
        for written in range(self._limit):
            if written == capacity:
                capacity = min(max(2 * capacity, _FIRST_CAPACITY), self._limit)
                self._sees = pad(self._sees, (0, capacity * self._width - self._sees.shape[2]))
                self._cache.grow(capacity * self._width)
                step = None
            if written:
                step = step or record(self._step)
                step()
            else:
                self._step(is_first=True)  # this one also fills the caches
            if not self._is_open.any():
                break
        tokens = self._finished_tokens[:, :count, 1:].cpu().numpy()
        lengths = (tokens >= 0).sum(axis=2).tolist()
        by_source = zip(tokens.tolist(), lengths, self._finished_totals[:, :count].tolist(), strict=True)
        return [
            [(ids[:length], total) for ids, length, total in zip(*beams, strict=True) if total > -torch.inf]
            for beams in by_source
        ]

    def _step(self, is_first: bool = False) -> None:
        """Add a token to every beam."""
        log_probs = self._log_probs(is_first)
        vocabulary_size = log_probs.shape[2]
        # So many that a full set of beams goes on, even if every beam's best token is an end.
        candidate_count = min((1 + len(self._ends)) * self._width, vocabulary_size)
        best_of_beams, tokens_of_beams = log_probs.topk(candidate_count)
        totals, picked = (self._totals[..., None] + best_of_beams).flatten(1).topk(candidate_count)
        parents = picked // candidate_count
        new_tokens = tokens_of_beams.flatten(1).gather(1, picked)[..., None]
        self._written += 1
        tokens = new_tokens.where(self._positions == self._written, _select(self._tokens, parents))
        has_ended = (new_tokens == self._ends).any(dim=2) | (self._written == self._limit)

        best = slice(self._width)
        self._keep_finished(tokens[:, best], totals[:, best].where(has_ended[:, best] & self._is_open, -torch.inf))
        running_totals, running = totals.masked_fill(has_ended, -torch.inf).topk(self._width)
        self._totals.copy_(running_totals)
        self._tokens.copy_(_select(tokens, running))
        self._sees.copy_(_select(self._sees, parents.gather(1, running)))
        self._is_open &= self._can_improve()

    def _log_probs(self, is_first: bool) -> Tensor:
        """Return (sources, beams, vocabulary): the log-probabilities of the next token, after the settings' bans."""
        settings = self._settings
        slots = torch.arange(self._sees.shape[2], device=self._sees.device)
        self._cache.slots = self._written * self._width + self._beam_numbers
        self._sees |= self._cache.slots[:, None] == slots
        nodes = families.Nodes(
            self._tokens.index_select(2, self._written)[..., 0],
            new_depths=self._written.expand(1, self._width),
            depths=slots[None] // self._width,
            deepest=len(slots) // self._width,
            sees=self._sees,
            reads=self._reads,
        )
        states = families.decode(self._model, nodes, self._encoded, self._past)
        logits = families.logits(self._model, states, None)
        renormalises = settings.renormalize_logits or self._width == 1
        scores = logits.float() if renormalises else logits.log_softmax(dim=2, dtype=torch.float32)
        if size := settings.no_repeat_ngram_size:
            self._ban_repeats(scores, size)
        if settings.min_new_tokens:
            scores[..., self._ends] = scores[..., self._ends].where(
                self._written >= settings.min_new_tokens, -torch.inf
            )
        if is_first and settings.forced_bos_token_id is not None:
            scores.fill_(-torch.inf)
            scores[..., settings.forced_bos_token_id] = 0
        scores.index_fill_(2, self._suppressed, -torch.inf)
        return scores.log_softmax(dim=2) if renormalises else scores

    def _ban_repeats(self, scores: Tensor, size: int) -> None:
        """Forbid each token that would complete an n-gram which its beam already has."""
        if size > self._limit:
            return
        ngrams = self._tokens.unfold(2, size, 1)
        last_positions = self._written + self._positions[2 : size + 1] - size
        last_tokens = self._tokens.index_select(2, last_positions.clamp(min=0))
        followers = ngrams[..., -1]
        repeats = (ngrams[..., :-1] == last_tokens[:, :, None]).all(dim=3) & (followers >= 0)
        scores.scatter_add_(2, followers.clamp(min=0), torch.where(repeats, -torch.inf, 0))

    def _keep_finished(self, tokens: Tensor, totals: Tensor) -> None:
        """Keep the best of the beams that had ended before and of those that end now."""
        scores = totals / self._written.float() ** self._penalty
        best_scores, best = torch.cat([self._finished_scores, scores], dim=1).topk(self._width)
        self._finished_scores.copy_(best_scores)
        self._finished_totals.copy_(torch.cat([self._finished_totals, totals], dim=1).gather(1, best))
        self._finished_tokens.copy_(_select(torch.cat([self._finished_tokens, tokens], dim=1), best))

    def _can_improve(self) -> Tensor:
        """Return (sources, 1): whether the search of each source goes on, by the rule of `early_stopping`."""
        early_stopping = self._settings.early_stopping
        worst = self._finished_scores[:, -1:]
        if early_stopping is True or self._width == 1:
            return worst == -torch.inf
        length = self._limit if early_stopping == "never" and self._penalty > 0 else self._written.float()
        can_improve: Tensor = self._totals[:, :1] / length**self._penalty > worst
        return can_improve


def _select(values: Tensor, beams: Tensor) -> Tensor:
    """Return (sources, picked beams, n) from (sources, beams, n)."""
    return values.gather(1, beams[..., None].expand(-1, -1, values.shape[2]))


class _SlotCache(DynamicCache):
    """Keys and values in buffers of a fixed size. New ones are written to the positions in `slots`."""

    def __init__(self) -> None:
        super().__init__()
        self.slots = torch.empty(0)
        self._size = 0
        self._buffers: dict[int, list[Tensor]] = {}

    def grow(self, size: int) -> None:
        self._size = size
        for layer, buffers in self._buffers.items():
            self._buffers[layer] = [pad(buffer, (0, 0, 0, size - buffer.shape[2])) for buffer in buffers]

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        if layer_idx not in self._buffers:
            sources, heads, _, head_size = key_states.shape
            shape = (sources, heads, self._size, head_size)
            self._buffers[layer_idx] = [key_states.new_zeros(shape), value_states.new_zeros(shape)]
        keys, values = self._buffers[layer_idx]
        return keys.index_copy_(2, self.slots, key_states), values.index_copy_(2, self.slots, value_states)
