"""Computes how likely a language model finds each candidate text, given a source."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from templates.scoring.decoder import PrefixDecoder
from templates.scoring.decoder_only import is_decoder_only
from templates.scoring.paths import path_totals
from templates.scoring.running import chat_format, decoders, positions, predicting, start_token
from templates.text.tokens import LiteralTokenizer, token_ids, with_byte_fallback, with_line_feeds

_MOST_CANDIDATES = 1_000_000
_HUB_OPTIONS = ("cache_dir", "local_files_only", "revision", "subfolder", "token", "trust_remote_code")


class Scorer:
    """Computes how likely a language model finds candidate texts, on the model's device and in its dtype.

    Args:
        model: an encoder-decoder such as T5 or BART, or a decoder-only model. That gets each source as the user's
            message in its chat template, and each candidate as its answer.
        tokenizer: its tokenizer.
        tree: decode the shared starts of candidates once. False runs each candidate alone, which is slower.

    Example:
        `Scorer.from_pretrained("google/flan-t5-small").score("Is this positive? I loved it.", ["yes", "no"])`
    """

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, *, tree: bool = True) -> None:
        if not (model.config.is_encoder_decoder or is_decoder_only(model.config)):
            raise ValueError(
                f"a {model.config.model_type} is not an encoder-decoder or a decoder-only model. "
                "Use a model such as T5, BART or SmolLM2."
            )
        self.model = model
        self.tokenizer = tokenizer
        self._tree = tree
        self._chat = chat_format(model, tokenizer)
        self._literal = LiteralTokenizer(tokenizer, self._chat.frames) if self._chat else None

    @classmethod
    def from_pretrained(cls, name: str | Path, **options: Any) -> Self:
        """Load a scorer.

        Args:
            name: a hub name or a folder.
            options: for the model's `from_pretrained`, such as `dtype` or `device_map`. A decoder-only model is
                loaded in fp32 by default, because most are stored in bf16, which rounds the scores.

        Returns:
            A scorer with that model and its tokenizer.
        """
        hub_options = {key: options[key] for key in _HUB_OPTIONS if key in options}
        tokenizer = with_byte_fallback(AutoTokenizer.from_pretrained(name, **hub_options))
        if is_decoder_only(AutoConfig.from_pretrained(name, **hub_options)):
            options.setdefault("dtype", torch.float32)
            return cls(AutoModelForCausalLM.from_pretrained(name, **options), tokenizer)
        return cls(AutoModelForSeq2SeqLM.from_pretrained(name, **options), tokenizer)

    def score(self, source: str, candidates: Sequence[str], normalize: bool = True) -> list[float]:
        """Score candidates for one source.

        Args:
            source: the model's input.
            candidates: the texts that it might write.
            normalize: divide each log-probability by the candidate's number of tokens.

        Returns:
            A log-probability for each candidate, in order. Higher is more likely.
        """
        if not isinstance(source, str):
            raise TypeError("source must be one string. For several sources, call score_batch.")
        return self.score_batch([source], [candidates], normalize)[0]

    def score_batch(
        self, sources: Sequence[str], candidates: Sequence[Sequence[str]], normalize: bool = True
    ) -> list[list[float]]:
        """Score candidates for many sources at once, which is faster than calling `score` for each.

        Args:
            sources: the model's inputs.
            candidates: a list of texts for each source.
            normalize: divide each log-probability by the candidate's number of tokens.

        Returns:
            A list of log-probabilities for each source.
        """
        if isinstance(sources, str) or any(isinstance(texts, str) for texts in candidates):
            raise TypeError("give a list of sources, and for each of them a list of candidates.")
        if len(sources) != len(candidates):
            raise ValueError(f"there are {len(sources)} sources but {len(candidates)} lists of candidates.")
        if (count := sum(map(len, candidates))) > _MOST_CANDIDATES:
            raise ValueError(f"there are {count:,} candidates, and one call takes {_MOST_CANDIDATES:,}. Split them.")
        scores = [[0.0] * len(texts) for texts in candidates]
        source_ids = self._encode(sources, "text")
        with predicting(self.model):
            for group, decoder in decoders(self.model, source_ids, self._tree, in_one_pass=True):
                group_ids = [source_ids[source] for source in group]
                # In the order of their texts, so that candidates with a common start fall in one chunk.
                queue = (
                    (number, candidates[source][index], index)
                    for number, source in enumerate(group)
                    for index in sorted(range(len(candidates[source])), key=candidates[source].__getitem__)
                )
                started = []
                while chunk := list(islice(queue, decoder.paths_at_once)):
                    numbers, texts, indexes = zip(*chunk, strict=True)
                    started.append((numbers, indexes, *self._token_log_probs(decoder, group_ids, numbers, texts)))
                # The results are read last, so that a GPU works on one chunk while the next is tokenized.
                for numbers, indexes, log_probs, lengths in started:
                    totals = path_totals(log_probs, lengths) / (lengths if normalize else 1)
                    for number, index, total in zip(numbers, indexes, totals.tolist(), strict=True):
                        scores[group[number]][index] = total
        return scores

    def _token_log_probs(
        self, decoder: PrefixDecoder, source_ids: Sequence[list[int]], sources: Sequence[int], texts: Sequence[str]
    ) -> tuple[Tensor, np.ndarray]:
        """Return the log-probabilities of all tokens of the texts, and each text's number of tokens.

        `sources` has each text's index in `source_ids`.
        """
        targets = self._encode(texts, "text_target")
        pairs = list(zip(sources, targets, strict=True))
        if self._chat:
            self._check_total_lengths(texts, (len(source_ids[source]) + len(ids) for source, ids in pairs))
            log_probs = decoder.path_log_probs([(source, self._chat.start, *ids) for source, ids in pairs])
        else:
            log_probs = target_log_probs(self.model, decoder, pairs)
        return log_probs, np.fromiter(map(len, targets), np.int64)

    def _check_total_lengths(self, candidates: Sequence[str], lengths: Iterable[int]) -> None:
        """Refuse a candidate that does not fit after its source in a decoder-only model."""
        limit = positions(self.model)
        for text, length in zip(candidates, lengths, strict=True):
            if limit and length > limit:
                raise ValueError(
                    f"{text[:40]!r}... and its source have {length} tokens, and the model reads {limit}. Shorten them."
                )

    def _encode(self, texts: Sequence[str], side: str) -> list[list[int]]:
        encoded: list[list[int]]
        if literal := self._literal:
            frame = literal.source_frame if side == "text" else literal.target_frame
            encoded = [frame.around(encoding.ids) for encoding in literal.encode(map(with_line_feeds, texts))]
        else:
            encoded = token_ids(self.tokenizer, texts, side)
        limit = positions(self.model)
        for text, ids in zip(texts, encoded, strict=True):
            if limit and len(ids) > limit:
                raise ValueError(f"{text[:40]!r}... has {len(ids)} tokens, and the model reads {limit}. Shorten it.")
        return encoded


def target_log_probs(model: Any, decoder: PrefixDecoder, targets: Iterable[tuple[int, list[int]]]) -> Tensor:
    """Return the log-probability of every token of the targets, each of which comes with the index of its source."""
    # Only the last token of a target can affect the token that the decoder starts with.
    start_before = cache(lambda *last: start_token(model, last))
    return decoder.path_log_probs([(source, start_before(*ids[-1:]), *ids) for source, ids in targets])
