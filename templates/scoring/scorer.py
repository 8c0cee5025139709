"""How likely a seq2seq model finds each candidate text, given a source."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

from torch import Tensor
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from templates.scoring.decoder import PrefixDecoder
from templates.scoring.running import decoders, positions, predicting, start_token
from templates.scoring.trie import Prefix
from templates.text.tokens import with_byte_fallback

_CANDIDATES_AT_ONCE, _MOST_CANDIDATES = 512, 1_000_000


class Scorer:
    """Computes how likely a seq2seq model finds candidate texts, on the model's device and in its dtype.

    Args:
        model: an encoder-decoder such as T5 or BART.
        tokenizer: its tokenizer.
        tree: decode the shared starts of candidates once. False runs each candidate alone, which is slower.

    Example:
        `Scorer.from_pretrained("google/flan-t5-small").score("Is this positive? I loved it.", ["yes", "no"])`
    """

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, *, tree: bool = True) -> None:
        if not model.config.is_encoder_decoder:
            raise ValueError(f"a {model.config.model_type} is not an encoder-decoder. Use a model such as T5 or BART.")
        self.model, self.tokenizer, self._tree = model, tokenizer, tree

    @classmethod
    def from_pretrained(cls, name: str | Path, **options: Any) -> Self:
        """Load a scorer.

        Args:
            name: a hub name or a folder.
            options: for the model's `from_pretrained`, such as `dtype` or `device_map`.

        Returns:
            A scorer with that model and its tokenizer.
        """
        tokenizer = with_byte_fallback(AutoTokenizer.from_pretrained(name))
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
        with predicting(self.model):
            for group, decoder in decoders(self.model, self._encode(sources, "text"), self._tree):
                # In the order of their texts, so that candidates with a common start fall in one chunk.
                queue = (
                    (number, text, place)
                    for number, source in enumerate(group)
                    for text, place in sorted((text, place) for place, text in enumerate(candidates[source]))
                )
                while chunk := list(islice(queue, _CANDIDATES_AT_ONCE)):
                    numbers, texts, places = zip(*chunk, strict=True)
                    log_probs = self._token_log_probs(decoder, numbers, texts)
                    for number, place, tokens in zip(numbers, places, log_probs, strict=True):
                        scores[group[number]][place] = sum(tokens) / (len(tokens) if normalize else 1)
        return scores

    def _token_log_probs(
        self, decoder: PrefixDecoder, sources: Sequence[int], texts: Sequence[str]
    ) -> Iterator[list[float]]:
        targets = self._encode(texts, "text_target")
        values = iter(target_log_probs(self.model, decoder, zip(sources, targets, strict=True)).tolist())
        return (list(islice(values, len(ids))) for ids in targets)

    def _encode(self, texts: Sequence[str], side: str) -> list[list[int]]:
        given: dict[str, Any] = {side: list(texts)}
        encoded: list[list[int]] = self.tokenizer(**given, verbose=False)["input_ids"] if len(texts) else []
        limit = positions(self.model)
        for text, ids in zip(texts, encoded, strict=True):
            if limit and len(ids) > limit:
                raise ValueError(f"{text[:40]!r}... has {len(ids)} tokens, and the model reads {limit}. Shorten it.")
        return encoded


def target_log_probs(model: Any, decoder: PrefixDecoder, targets: Iterable[tuple[int, list[int]]]) -> Tensor:
    """The log-probability of every token of the targets, each of which comes with its source's number."""
    return path_log_probs(decoder, ((source, start_token(model, ids), *ids) for source, ids in targets))


def path_log_probs(decoder: PrefixDecoder, paths: Iterable[Prefix]) -> Tensor:
    """The log-probability of every token after the decoder's start, path after path."""
    steps = [(path[:end], path[end]) for path in paths for end in range(2, len(path))]
    return decoder.log_probs([prefix for prefix, _ in steps], [token for _, token in steps])
