"""Turns prompts and targets into token ids, within their length limits."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tokenizers.models import WordPiece

from gen.config.schema import Config
from gen.errors import GenError
from gen.models.backbone import Traits
from gen.models.coverage import unknown_letter_test
from gen.types import Prompt
from templates.text.tokens import SENTINEL, Encoding, LiteralTokenizer, one_line, with_plain_line_breaks

EXAMPLES_TRUNCATED = "retrieved target[|s]", "[was|were] truncated to the longer of lengths.source and lengths.target."
EXAMPLE_TOKENS = 2048  # for all the examples of a row, in a model with no limit on positions


class Encoded(NamedTuple):
    """Holds the token ids of a prompt or a target, and says whether it was truncated."""

    ids: list[int]
    text: str  # what the ids stand for, after truncation
    was_truncated: bool
    examples_truncated: int = 0


class PromptEncoder:
    """Encodes prompts and targets for one model, as the config's `lengths` and `tokenizer` say."""

    def __init__(self, tokenizer: Any, traits: Traits, config: Config) -> None:
        self.literal = LiteralTokenizer(tokenizer, traits.frames)
        self.is_unknown_letter = unknown_letter_test(self.literal)
        self._lengths = config.lengths
        self.as_source, self.as_target = whitespace_rules(config)
        self.longest_example = max(config.lengths.source, config.lengths.target)
        self._separator = re.sub(r"\s+", " ", config.retrieval.separator)
        self._separator_ids, self._separator_tail = _split_separator(self._separator, tokenizer)
        self._end = traits.ends[0]
        self.positions = traits.max_position_embeddings
        for name, length in config.lengths:
            if self.positions and length > self.positions:
                raise GenError(f"lengths.{name} is {length}, but the model has {self.positions} positions. Lower it.")

    def prompts(self, prompts: Sequence[Prompt]) -> list[Encoded]:
        """Encode each source, truncated to `lengths.source`, and then its examples."""
        texts = [prompt.source for prompt in prompts]
        # One token more than can be kept shows whether a text is truncated, and where.
        sources = self.literal.encode_starts(texts, self._lengths.source + 1, self.as_source)
        return [self._prompt(*source, prompt.examples) for source, prompt in zip(sources, prompts, strict=True)]

    def targets(self, targets: Sequence[str]) -> list[Encoded]:
        """Encode each target, truncated to `lengths.target`."""
        frame = self.literal.target_frame
        starts = self.literal.encode_starts(targets, self._lengths.target + 1, self.as_target, as_targets=True)
        kept = (truncate(*start, self._lengths.target - frame.size) for start in starts)
        return [target._replace(ids=frame.around(target.ids)) for target in kept]

    def _after_separator(self, example: str) -> str:
        return self._separator_tail + self.as_target(example)

    def _prompt(self, source: str, encoding: Encoding, examples: Sequence[str]) -> Encoded:
        frame = self.literal.source_frame
        room = self._lengths.source - frame.size
        # Where positions are few, the source keeps at least half of them.
        reserved = min(len(encoding), room, (self.positions or 0) // 2)
        budget = self.positions - frame.size - reserved if self.positions else EXAMPLE_TOKENS
        texts = list[str]()
        ids = list[int]()
        examples_truncated = 0
        shown = [example for example in examples if example.strip()]
        for text, own in self.literal.encode_starts(shown, self.longest_example + 1, self._after_separator):
            left = min(budget - len(ids) - len(self._separator_ids), self.longest_example)
            example = truncate(text, own, max(left, 0))
            examples_truncated += example.was_truncated
            if example.ids:
                texts.append(example.text.removeprefix(self._separator_tail))
                ids += self._separator_ids + example.ids
        kept = truncate(source, encoding, min(room, self.positions - frame.size - len(ids)) if self.positions else room)
        text = self._separator.join([kept.text, *texts])
        # No model can read an input with no token, which a blank source would be where there is no frame.
        return Encoded(frame.around(kept.ids + ids) or [self._end], text, kept.was_truncated, examples_truncated)


def whitespace_rules(config: Config) -> tuple[Callable[[str], str], Callable[[str], str]]:
    """Return the two functions that normalise whitespace: one for sources, and one for targets."""
    settings = config.tokenizer
    as_source = with_plain_line_breaks if settings.whitespace == "keep" else one_line
    return as_source, with_plain_line_breaks if settings.keeps_whitespace else one_line


def truncate(text: str, encoding: Encoding, room: int) -> Encoded:
    """Return at most `room` tokens of a text, with the part of the text that they stand for."""
    if len(encoding) <= room:
        return Encoded(encoding.ids, text, was_truncated=False)
    offsets = encoding.offsets
    # Several tokens may share one character, as the bytes of an emoji do. Keep all of them or none.
    while room and offsets[room][0] < offsets[room - 1][1]:
        room -= 1
    return Encoded(encoding.ids[:room], text[: offsets[room][0]].rstrip(), was_truncated=True)


def _split_separator(separator: str, tokenizer: Any) -> tuple[list[int], str]:
    """Split a separator into the ids up to its last special token, and the remaining text.

    That text is tokenised together with the example that follows it.
    """
    if tokenizer.unk_token_id in tokenizer.encode(separator, add_special_tokens=False):
        raise GenError(
            f"retrieval.separator {separator!r} is unknown to this tokenizer. Use a space, plain punctuation, "
            f"or one of its special tokens: {', '.join(tokenizer.all_special_tokens[:5])}."
        )
    special = [token for token in tokenizer.all_special_tokens if token in separator] + SENTINEL.findall(separator)
    end = max((separator.rfind(token) + len(token) for token in special), default=0)
    return list(tokenizer.encode(separator[:end], add_special_tokens=False)), separator[end:]


def tokenizer_state(tokenizer: Any) -> str:
    """Return a text that changes whenever the tokenizer would give other ids."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return f"{tokenizer.backend_tokenizer.to_str()}{tokenizer.chat_template or ''}"
    pieces = [part.serialized_model_proto() for part in vars(tokenizer).values() if hasattr(part, "EncodeAsPieces")]
    return repr([type(tokenizer).__name__, tokenizer.init_kwargs, tokenizer.get_vocab(), pieces])


def loses_spaces(tokenizer: Any) -> bool:
    """Return whether the tokenizer decodes with a space between any two words, as WordPiece does."""
    if backend := getattr(tokenizer, "literal_backend", None) or getattr(tokenizer, "backend_tokenizer", None):
        return isinstance(backend.model, WordPiece)
    return getattr(tokenizer, "subword_tokenizer_type", None) in ("wordpiece", "character")
