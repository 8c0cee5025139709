"""Tokenizes users' text literally, so that `</s>` in it is four characters and not the end token."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from tokenizers import Tokenizer, decoders

from templates.text.alignment import AligningTokenizer

# T5 marks its sentinels as special. In mT5 they are ordinary pieces, which start with a space.
SENTINEL = re.compile(r"▁?<extra_id_\d+>")
_MARKUP = re.compile(r"<.+>|\[.+\]")
_BYTES = frozenset(f"<0x{byte:02X}>" for byte in range(256))
_NEVER = -1000.0  # the score of a byte's piece, so that the text "<0x41>" is not read as an "A"

# For `encode_starts`. A word that is cut short may have other tokens than the whole word: up to 100 in WordPiece.
_SPARE_TOKENS = 128
_CHARACTERS_PER_TOKEN = 8  # more than nearly any text has
_LOOKAHEAD = 100_000  # the characters that are read where no word ends, as in Japanese
_GROWTH = 16

Tokens = tuple[int, ...]


class Frame(NamedTuple):
    """The special tokens that a model expects around a text."""

    before: list[int]
    after: list[int]
    is_template: bool = False  # a chat template has dozens of tokens, which come on top of a text's length limit

    @property
    def size(self) -> int:
        """The number of its tokens that count towards a length limit."""
        return 0 if self.is_template else len(self.before) + len(self.after)

    def around(self, ids: Iterable[int]) -> list[int]:
        return [*self.before, *ids, *self.after]


def one_line(text: str) -> str:
    """Return the text stripped, with each run of whitespace replaced by one space.

    >>> one_line(" New \\n York ")
    'New York'
    """
    return " ".join(text.split())


def with_plain_line_breaks(text: str) -> str:
    """Return the text stripped, with LF for every line break.

    >>> with_plain_line_breaks(" if a:\\r\\n    b\\n")
    'if a:\\n    b'
    """
    return with_line_feeds(text.strip())


def with_line_feeds(text: str) -> str:
    """Return the text with each CR LF and each lone CR replaced by LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Encoding(Protocol):
    """The tokens of a text, each with its offsets in it."""

    @property
    def ids(self) -> list[int]: ...

    @property
    def offsets(self) -> list[tuple[int, int]]: ...

    def __len__(self) -> int: ...


class Start(NamedTuple):
    """A text, or enough of its start, with its tokens."""

    text: str
    encoding: Encoding


class LiteralTokenizer:
    """Wraps any tokenizer of transformers. It gives offsets, and never reads text as a control token."""

    def __init__(self, tokenizer: Any, frames: tuple[Frame, Frame] | None = None) -> None:
        self.source_frame, self.target_frame = frames or frames_of(tokenizer)
        self.unknown_id: int | None = tokenizer.unk_token_id
        self.space_id: int | None = tokenizer.convert_tokens_to_ids("▁")  # SentencePiece's, where it joins no word
        self.space_id = None if self.space_id == self.unknown_id else self.space_id
        self.splits_targets_otherwise = hasattr(tokenizer, "spm_target")  # as Marian's does
        self._backend: Tokenizer | None = None
        if hasattr(tokenizer, "literal_backend"):  # it was stored with one
            self._backend = tokenizer.literal_backend
        elif hasattr(tokenizer, "backend_tokenizer"):
            self._backend = literal_backend(tokenizer)
        else:
            self._sides = (
                AligningTokenizer(tokenizer),
                AligningTokenizer(tokenizer, of_targets=self.splits_targets_otherwise),
            )

    def encode(self, texts: Iterable[str], *, as_targets: bool = False) -> Sequence[Encoding]:
        """Return each text's ids and offsets, without a frame. The texts must contain no carriage return."""
        if self._backend is None:
            return list(map(self._sides[as_targets].encode, texts))
        encodings: Sequence[Encoding] = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return encodings

    def encode_starts(
        self, texts: Sequence[str], count: int, spaced: Callable[[str], str] = one_line, *, as_targets: bool = False
    ) -> list[Start]:
        """Tokenize only as much of each text as is needed to know its first `count` tokens.

        Those tokens are the ones that `encode` gives for the whole text. The one exception is a single word of over
        100,000 characters whose start is split according to its end, as a run of one letter can be.

        Args:
            texts: texts of any length.
            count: how many tokens are needed. An encoding that has fewer is that of the whole text.
            spaced: the rule for whitespace, which is applied first. It must turn a text's start into the result's.
            as_targets: whether the texts are targets.

        Returns:
            For each text, the part that was read, after `spaced`, and its tokens. Those after `count` may be wrong.
        """
        starts: dict[int, Start] = {}
        pending = {index: self._first_size(text, count) for index, text in enumerate(texts)}
        while pending:
            parts = [spaced(texts[index][:size]) for index, size in pending.items()]
            encodings = self.encode(parts, as_targets=as_targets)
            unsettled = {}
            for (index, size), part, encoding in zip(pending.items(), parts, encodings, strict=True):
                if size >= len(texts[index]) or _is_settled(encoding, count, size):
                    starts[index] = Start(part, encoding)
                else:
                    unsettled[index] = _LOOKAHEAD if size < _LOOKAHEAD else size * _GROWTH
            pending = unsettled
        return [starts[index] for index in range(len(texts))]

    def _first_size(self, text: str, count: int) -> int:
        """Return how many characters to try first. A short try is made only where it is likely to save work."""
        size = (count + _SPARE_TOKENS) * _CHARACTERS_PER_TOKEN
        if len(text) <= 2 * size:
            return len(text)
        has_words = self._backend is not None and text.count(" ", 0, size) > _SPARE_TOKENS
        return size if has_words else max(2 * size, _LOOKAHEAD)

    def check_copies(self) -> None:
        """Refuse a model that cannot write a part of its source with the source's own tokens."""
        if self.splits_targets_otherwise:
            raise ValueError(
                "this model writes other tokens than it reads, so it cannot copy. Use T5, BART or an encoder."
            )


def _is_settled(encoding: Any, count: int, size: int) -> bool:
    """Return whether the first `count` tokens of a text's first `size` characters are those of the whole text."""
    if len(encoding) < count + _SPARE_TOKENS:
        return False
    if size >= _LOOKAHEAD:
        return True
    # Each word is tokenized on its own. The last may be cut short, and may change where the one before it ends.
    words = encoding.word_ids
    return bool(words[-1] - words[count - 1] > 1)


def token_ids(tokenizer: Any, texts: Sequence[str], side: str) -> list[list[int]]:
    """Return the ids that a tokenizer gives texts as its argument `side`, which is `text` or `text_target`.

    Its backend is called directly if it has one, because the Python around that takes most of the time.
    """
    if not hasattr(tokenizer, "backend_tokenizer"):
        return list(tokenizer(**{side: list(texts)}, verbose=False)["input_ids"]) if len(texts) else []
    frame = _frame(tokenizer(**{side: "a"}, return_special_tokens_mask=True))  # this also turns padding off
    encodings = tokenizer.backend_tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
    return [frame.around(encoding.ids) for encoding in encodings]


def frames_of(tokenizer: Any) -> tuple[Frame, Frame]:
    """Return the special tokens around a source, and those around a target."""
    source = _frame(tokenizer("a", return_special_tokens_mask=True))
    target = _frame(tokenizer(text_target="a", return_special_tokens_mask=True))
    # T5Gemma's adds no end token, and a model that is trained without one never stops.
    return source, target if target.after else Frame(target.before, [tokenizer.eos_token_id])


def _frame(encoded: dict[str, list[int]]) -> Frame:
    ids = encoded["input_ids"]
    special = encoded["special_tokens_mask"]
    return Frame(ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :])


def control_tokens(tokenizer: Any) -> set[str]:
    """Return the tokens that steer a model, which a text must never become.

    They are the special tokens, and added ones that are not marked as special but are used so, like Qwen's `<think>`.
    """
    if not hasattr(tokenizer, "backend_tokenizer"):
        return set(tokenizer.all_special_tokens)
    template = str(tokenizer.chat_template or "")
    return {
        token.content
        for token in tokenizer.backend_tokenizer.get_added_tokens_decoder().values()
        if token.special
        or (_MARKUP.fullmatch(token.content) and (token.content.startswith("<|") or token.content in template))
    }


def literal_backend(tokenizer: Any) -> Tokenizer:
    """Return a fast tokenizer's backend in a form that never reads text as a control token."""
    return _without_control_tokens(tokenizer.backend_tokenizer.to_str(), frozenset(control_tokens(tokenizer)))


@lru_cache(maxsize=1)  # a training needs it several times, and a large vocabulary takes seconds
def _without_control_tokens(serialised: str, controls: frozenset[str]) -> Tokenizer:
    """Return a tokenizer with the ids of a serialised one, which never reads text as a control token.

    `split_special_tokens` is not enough for SentencePiece models, whose ordinary vocabulary holds `</s>` too. In the
    copy those entries start with a carriage return, which no text contains by the time it gets here. BPE models lose
    the merges that would build such an entry.
    """
    state = json.loads(serialised) | {"truncation": None, "padding": None}
    model = state["model"]
    for token in state["added_tokens"]:
        token["special"] = token["content"] in controls
    if model["type"] == "Unigram":
        for token in state["added_tokens"]:
            if token["special"] or SENTINEL.fullmatch(token["content"]):  # or it would take a new id
                token["content"] = "\r" + token["content"]
        for entry in model["vocab"]:
            if entry[0] in controls or SENTINEL.fullmatch(entry[0]):
                entry[0] = "\r" + entry[0]
    elif model["type"] == "BPE":
        model["merges"] = [pair for pair in model["merges"] if "".join(pair) not in controls]
    copy = Tokenizer.from_str(json.dumps(state))
    copy.encode_special_tokens = True
    return copy


def with_byte_fallback(tokenizer: Any) -> Any:
    """Return the tokenizer with its byte fallback turned on, if it is a Unigram model with pieces for bytes.

    A tokenizer that needs no change is returned as it is.
    """
    from transformers import TokenizersBackend  # here, so that words can be split without it

    if not isinstance(tokenizer, TokenizersBackend) or tokenizer.backend_tokenizer.token_to_id("<0x00>") is None:
        return tokenizer
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    if state["model"]["type"] != "Unigram" or state["model"]["byte_fallback"]:
        return tokenizer
    pieces = [(piece, _NEVER if piece in _BYTES else score) for piece, score in state["model"]["vocab"]]
    state["model"] |= {"byte_fallback": True, "vocab": pieces}
    backend = Tokenizer.from_str(json.dumps(state))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    backend.decoder = decoders.Sequence(steps)
    return as_general_class(tokenizer, backend)


def as_general_class(tokenizer: Any, backend: Tokenizer) -> Any:
    """Return a generic tokenizer with this backend. The original class would rebuild its own when it is loaded."""
    from transformers import TokenizersBackend

    return TokenizersBackend(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        model_input_names=tokenizer.model_input_names,
        extra_special_tokens=tokenizer.extra_special_tokens,
        chat_template=tokenizer.chat_template,
        **tokenizer.special_tokens_map,
    )
