"""Which words of a target are facts, that only a source can vouch for, and which are house style."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated, Self

from pydantic import BaseModel, PlainSerializer

from retrieval.grounding.words import SourceText, TargetWord, target_words, without

# House style is what targets bring along by themselves: mostly without their source, and in many rows.
_STYLE_SHARE, _FEWEST_ROWS, _SHARE_OF_ROWS = 2 / 3, 3, 0.003
_FEWEST_IF_IN_NO_SOURCE = 5
_CUE_SHARE = 0.5
_FEWEST_RARE = 20  # words, from which to tell what a new one is
_CAPITALS = 2  # times as often as it has none, a name has a capital
_ENOUGH_ROWS, _RARE = 200, 0.02  # for rarity to tell a name, and the share of the sources that is rare

Keys = Annotated[frozenset[int], PlainSerializer(sorted)]


class Facts(BaseModel, frozen=True):
    """What some rows say of each word. It holds digests of the words, and so none of the rows' text.

    >>> rows = [(f"The printer of {firm} is broken", f"{firm}: call 5550100") for firm in ("Acme", "Orbit", "Zeta")]
    >>> Facts.learn(rows, "en", "en").grounded("Zeta: call 5550100 by 9", SourceText("My printer is broken", "en"))
    'call 5550100 by'
    """

    language: str
    names: Keys = frozenset()
    style: Keys = frozenset()
    common: Keys = frozenset()
    cues: dict[int, Keys] = {}  # for a translated name, the names in a source that call for it
    new_words_are_names: bool = False
    derives_numbers: bool = False  # as a sum does, or a date in another form

    @classmethod
    def learn(cls, rows: Sequence[tuple[str, str]], language: str, source_language: str) -> Self:
        """From sources with their targets."""
        usage = _Usage(rows, language, source_language)
        cues = usage.cues()
        style = set(filter(usage.is_style, usage.lacking)) - cues.keys()
        names = set(filter(usage.is_name, usage.words)) - style
        return cls(
            language=language,
            names=frozenset(map(_key, names)),
            style=frozenset(map(_key, style)),
            common=frozenset(map(_key, usage.words - names - style)),
            cues={_key(name): frozenset(map(_key, each)) for name, each in sorted(cues.items())},
            new_words_are_names=usage.has_enough_rows and usage.has_rare_words and usage.copies_rare_words,
            derives_numbers=usage.derives_numbers(),
        )

    def extended(self, more: Self) -> Self:
        """With what other rows say of the words that these have not met."""
        known = self.names | self.style | self.common
        added = {kind: getattr(self, kind) | (getattr(more, kind) - known) for kind in ("names", "style", "common")}
        cues = {name: each for name, each in more.cues.items() if name not in known}
        return self.model_copy(update=added | {"cues": cues | self.cues})

    def unsupported(self, text: str, source: SourceText) -> list[TargetWord]:
        """The names and numbers of a text that the source lacks."""
        facts = (word for word in target_words(text, self.language) if self._is_fact(word))
        return [word for word in facts if not (source.has(word.text) or self._is_called_for(word, source))]

    def grounded(self, text: str, source: SourceText) -> str:
        return without(text, self.unsupported(text, source))

    def invented(self, text: str, source: SourceText) -> list[TargetWord]:
        """The unsupported words that cannot be right. A translated name or a derived number may be."""
        unsupported = (word for word in self.unsupported(text, source) if _key(word.text) not in self.cues)
        return [word for word in unsupported if not (self.derives_numbers and word.form == "number")]

    def _is_called_for(self, word: TargetWord, source: SourceText) -> bool:
        cues = self.cues.get(_key(word.text))
        return bool(cues and not cues.isdisjoint(map(_key, source.names)))

    def _is_fact(self, word: TargetWord) -> bool:
        if (key := _key(word.text)) in self.style:
            return False
        if word.form in ("number", "name", "common"):
            return word.form != "common"
        return key in self.names or (key not in self.common and (word.form == "capital" or self.new_words_are_names))


class _Usage:
    """How some rows write each word, and which of them have it in the target alone."""

    def __init__(self, rows: Sequence[tuple[str, str]], language: str, source_language: str) -> None:
        self._rows, self._source_language = list(dict.fromkeys(rows)), source_language
        self._upper, self._lower, self._in_sources, self._in_targets = (Counter[str]() for _ in range(4))
        self.lacking = defaultdict[str, list[int]](list)  # the rows whose source lacks a word of their target
        for row, (text, target) in enumerate(self._rows):
            source, words = SourceText(text, source_language), target_words(target, language)
            upper, lower = source.by_case()
            self._upper.update(upper | {word.text for word in words if word.form in ("name", "capital")})
            self._lower.update(lower | {word.text for word in words if word.form == "common"})
            self._in_sources.update(source.words)
            for word in {word.text for word in words}:
                self._in_targets[word] += 1
                if not source.has(word):
                    self.lacking[word].append(row)
        self.words = {word for word in {*self._in_sources, *self._in_targets} if not any(map(str.isdecimal, word))}
        self.has_enough_rows = len(self._rows) >= _ENOUGH_ROWS
        rare = [word for word, count in self._in_targets.items() if count < _FEWEST_ROWS]
        self.has_rare_words, rare = len(rare) >= _FEWEST_RARE, rare or list(self._in_targets)
        self.copies_rare_words = 2 * sum(word in self.lacking for word in rare) < len(rare)

    def is_name(self, word: str) -> bool:
        if self._upper[word] or self._lower[word]:
            return self._upper[word] > _CAPITALS * self._lower[word]
        # With no case to go by, a name is a rare word that targets take from their sources.
        if not self.copies_rare_words or len(self.lacking.get(word, ())) >= _FEWEST_IF_IN_NO_SOURCE:
            return False
        return self._in_sources[word] < _RARE * len(self._rows) if self.has_enough_rows else not word.islower()

    def is_style(self, word: str) -> bool:
        lacking, fewest = len(self.lacking[word]), max(_FEWEST_ROWS, _SHARE_OF_ROWS * len(self._rows))
        if lacking == self._in_targets[word] and not self._in_sources[word]:
            fewest = min(fewest, _FEWEST_IF_IN_NO_SOURCE)
        return lacking >= max(fewest, _STYLE_SHARE * self._in_targets[word])

    def derives_numbers(self) -> bool:
        numbers = self._in_targets.keys() - self.words
        derived = sum(2 * len(self.lacking.get(word, ())) > self._in_targets[word] for word in numbers)
        return derived >= _FEWEST_IF_IN_NO_SOURCE and 2 * derived > len(numbers)

    def cues(self) -> dict[str, set[str]]:
        """Where targets do not copy, the names of the sources that mostly go with each name of the targets."""
        lacking = (word for word, rows in self.lacking.items() if len(rows) >= _STYLE_SHARE * self._in_targets[word])
        translated = [word for word in lacking if word in self.words and self.is_name(word)]
        if self.copies_rare_words or not translated:
            return {}
        names = [SourceText(source, self._source_language).names for source, _ in self._rows]
        names = [{name for name in each if self._upper[name] >= _CAPITALS * self._lower[name]} for each in names]
        overall, cues = Counter(name for each in names for name in each), {}
        for word in translated:
            rows = self.lacking[word]
            together = Counter(name for row in rows for name in names[row])
            cues[word] = {
                name for name, count in together.items() if count >= _CUE_SHARE * max(len(rows), overall[name])
            }
        return {word: each for word, each in cues.items() if each or not self.is_style(word)}


@lru_cache(maxsize=2**16)
def _key(word: str) -> int:
    return int.from_bytes(blake2b(word.encode(errors="surrogatepass"), digest_size=6).digest())
