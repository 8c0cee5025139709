"""A template set as tokens: what stands before a span, and the endings that may follow it."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from templates.alignment import word_tokens
from templates.forest import Prefix, Tokens
from templates.settings import ARTICLE, LABEL, SPAN, TemplateSet
from templates.tokens import LiteralTokenizer, one_line
from templates.wording import article
from templates.words import Word


class Ending(NamedTuple):
    label: str | None  # None says that the span is no entity
    tokens: Tokens
    length: int  # for a mean, and the same for all labels: a word counts as one token, however many it has
    forks: tuple[int, ...] = ()  # the places in `tokens` at which another ending goes another way


class Endings:
    def __init__(
        self, tokenizer: LiteralTokenizer, start: int, templates: TemplateSet, words: Mapping[str, str]
    ) -> None:
        frame, (opening, _, none) = tokenizer.target_frame, templates.none.partition(SPAN)
        self._opening = (start, *frame.before, *_tokens(tokenizer, opening, "X")[0])
        self.end = frame.after[0]
        tail = (*_tokens(tokenizer, opening, "X", none)[2], *frame.after)
        endings = [Ending(None, tail, len(tail))]
        for label, word in words.items():
            middle, _, rest = templates.entity.partition(SPAN)[2].replace(ARTICLE, article(word)).partition(LABEL)
            _, _, *parts = _tokens(tokenizer, opening, "X", middle, word, rest)
            tail = (*chain(*parts), *frame.after)
            endings.append(Ending(label, tail, len(tail) - len(parts[1]) + 1))
        _check_distinct(endings)
        length = min(ending.length for ending in endings[1:])  # T5 has two tokens for "a" and one for "an"
        endings[1:] = [ending._replace(length=length) for ending in endings[1:]]

        following: dict[Tokens, set[int]] = defaultdict(set)
        for ending in endings:
            for place, token in enumerate(ending.tokens):
                following[ending.tokens[:place]].add(token)
        self.first_tokens = sorted(following[()])
        self.options = {read: sorted(tokens) for read, tokens in following.items() if len(tokens) > 1}
        self.all = [
            ending._replace(forks=tuple(len(read) for read in self.options if ending.tokens[: len(read)] == read))
            for ending in endings
        ]
        self.none, self.of = self.all[0], {ending.label: ending for ending in self.all}
        # Nothing after an ending's last fork can change a verdict.
        self.deciding_tokens = {token for ending in self.all for token in ending.tokens[: max(ending.forks) + 1]}
        self.longest = len(self._opening) + max(len(ending.tokens) for ending in endings)

    def prefix(self, source: int, tokens: Tokens = ()) -> Prefix:
        return (source, *self._opening, *tokens)


def _tokens(tokenizer: LiteralTokenizer, *parts: str) -> list[Tokens]:
    """The tokens of each part, as it is read among the others."""
    edges = pairwise([0, *accumulate(map(len, parts))])
    text = "".join(" " if character.isspace() else character for character in "".join(parts))
    words = {
        number: Word(end - len(part.lstrip()), start + len(part.rstrip()))
        for number, (part, (start, end)) in enumerate(zip(parts, edges, strict=True))
        if one_line(part)
    }
    tokens = dict(zip(words, word_tokens(tokenizer, text, list(words.values())), strict=True))
    return [tokens.get(number, ()) for number in range(len(parts))]


def _check_distinct(endings: list[Ending]) -> None:
    seen: dict[Tokens, str] = {}
    for ending in endings:
        name = ending.label or "the template for no entity"
        if ending.tokens in seen:
            raise ValueError(
                f"this tokenizer cannot tell {name} from {seen[ending.tokens]}: they become the same tokens. "
                "Give other words under labels, or use a model made for the language."
            )
        seen[ending.tokens] = name
