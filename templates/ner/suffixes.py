"""Tokenizes a template set into the text before a span, and the suffixes that may follow the span."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from templates.ner.settings import ARTICLE, LABEL, SPAN, TemplateSet
from templates.ner.verbalizer import article
from templates.scoring.paths import Prefix
from templates.text.tokens import LiteralTokenizer, Tokens, one_line
from templates.text.windows import Sentence, word_tokens
from templates.text.words import Word


class Suffix(NamedTuple):
    label: str | None  # None says that the span is no entity
    tokens: Tokens
    length: int  # for a mean, and the same for all labels: a word counts as one token, however many it has
    branch_points: tuple[int, ...] = ()  # the indexes in `tokens` at which another suffix has a different token


class Suffixes:
    """Holds the tokens of one template set: a suffix for each label, and one for no entity."""

    def __init__(
        self, tokenizer: LiteralTokenizer, start: int, templates: TemplateSet, words: Mapping[str, str]
    ) -> None:
        frame = tokenizer.target_frame
        (opening, _, none) = templates.none.partition(SPAN)
        self._opening = (start, *frame.before, *_tokens(tokenizer, opening, "X")[0])
        self.end = frame.after[0]
        tail = (*_tokens(tokenizer, opening, "X", none)[2], *frame.after)
        suffixes = [Suffix(None, tail, len(tail))]
        for label, word in words.items():
            middle, _, rest = templates.entity.partition(SPAN)[2].replace(ARTICLE, article(word)).partition(LABEL)
            _, _, *parts = _tokens(tokenizer, opening, "X", middle, word, rest)
            tail = (*chain(*parts), *frame.after)
            suffixes.append(Suffix(label, tail, len(tail) - len(parts[1]) + 1))
        _check_distinct(suffixes)
        length = min(suffix.length for suffix in suffixes[1:])  # T5 has two tokens for "a" and one for "an"
        suffixes[1:] = [suffix._replace(length=length) for suffix in suffixes[1:]]

        following: dict[Tokens, set[int]] = defaultdict(set)
        for suffix in suffixes:
            for index, token in enumerate(suffix.tokens):
                following[suffix.tokens[:index]].add(token)
        self.first_tokens = sorted(following[()])
        self.options = {read: sorted(tokens) for read, tokens in following.items() if len(tokens) > 1}
        self.all = [suffix._replace(branch_points=self._branch_points(suffix.tokens)) for suffix in suffixes]
        self.none = self.all[0]
        self.of = {suffix.label: suffix for suffix in self.all}
        # Nothing after a suffix's last branch point can change the label.
        self.deciding_tokens = {
            token for suffix in self.all for token in suffix.tokens[: max(suffix.branch_points) + 1]
        }
        self.longest = len(self._opening) + max(len(suffix.tokens) for suffix in suffixes)

    def prefix(self, source: int, tokens: Tokens = ()) -> Prefix:
        """Return the decoder's prefix for a source, when it has read the template's opening and then `tokens`."""
        return (source, *self._opening, *tokens)

    def _branch_points(self, tokens: Tokens) -> tuple[int, ...]:
        return tuple(len(read) for read in self.options if tokens[: len(read)] == read)


def _tokens(tokenizer: LiteralTokenizer, *parts: str) -> list[Tokens]:
    """Return the tokens that each part has when the parts are tokenized as one text."""
    edges = pairwise([0, *accumulate(map(len, parts))])
    text = "".join(" " if character.isspace() else character for character in "".join(parts))
    words = {
        number: Word(end - len(part.lstrip()), start + len(part.rstrip()))
        for number, (part, (start, end)) in enumerate(zip(parts, edges, strict=True))
        if one_line(part)
    }
    tokens = dict(zip(words, word_tokens(tokenizer, [Sentence(text, list(words.values()))])[0], strict=True))
    return [tokens.get(number, ()) for number in range(len(parts))]


def _check_distinct(suffixes: list[Suffix]) -> None:
    seen: dict[Tokens, str] = {}
    for suffix in suffixes:
        name = suffix.label or "the template for no entity"
        if suffix.tokens in seen:
            raise ValueError(
                f"this tokenizer cannot tell {name} from {seen[suffix.tokens]}: they become the same tokens. "
                "Give other words under labels, or use a model made for the language."
            )
        seen[suffix.tokens] = name
