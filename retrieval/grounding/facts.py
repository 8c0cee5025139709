"""Tells which words of a text are facts that its source must support, and which are house style."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import Annotated, Self

from pydantic import BaseModel, PlainSerializer

from retrieval.grounding.miscopies import Miscopy, corrected, partial_codes, wrong_currencies
from retrieval.grounding.phrases import pair
from retrieval.grounding.usage import Usage, is_identifier
from retrieval.grounding.words import SourceText, TargetWord, target_words, without

Digests = Annotated[frozenset[int], PlainSerializer(sorted)]

# All phone numbers can be tried against a digest. With one this short, hundreds of them match it.
_NUMBER_DIGEST_RANGE = 2**24
_PIECE = re.compile(r"[^ -]+")
_ADDRESS_PIECE = re.compile(r"[^\W_]+")
_MAX_MARKED_WORDS = 3
_VERSION = 2


class Facts(BaseModel, frozen=True):
    """What the training rows say about each word. It stores digests of the words, and none of the rows' text.

    Attributes:
        language: The language of the targets.
        names: Words that are names, however they are capitalised.
        style: House style, which needs no support from a source.
        common: All other known words.
        cues: For a translated name, the names in a source that support it.
        new_words_are_names: Whether an unknown word in a text without capitals counts as a name.
        derives_numbers: Whether targets work out their numbers, as in a sum.
        private: The names of the training targets that are deleted from a prediction whose source lacks them.
        private_numbers: The same for phone numbers, order numbers and the like.
        implied: Names and numbers that targets rightly have without their source. They are never deleted.
        rare: Words without a capital that may belong to their rows. A neighbour is shown without them.
        rare_pairs: Two such words that are adjacent in a target. A prediction that has them is flagged.
        name_pairs: The pairs of words by which a name in lower case is recognised.
        name_markers: Words that follow a name. They reveal one that is made of common words, as in `general mills inc`.
        unmarked: Common words that may also stand before such a marker.
        opening_names: Common words that are a name if a text without capitals starts with them.
        supplies_addresses: Whether targets mostly have addresses that their sources lack, such as help pages.
        shortens_codes: Whether targets often have only a part of a code of their source.
        version: 1 for a run that stored the pieces of addresses, and did not learn `shortens_codes`.

    >>> rows = [(f"The printer of {firm} is broken", f"{firm}: call 5550100") for firm in ("Acme", "Orbit", "Zeta")]
    >>> Facts.learn(rows, "en", "en").grounded("Zeta: call 5550100 by 9", SourceText("My printer is broken", "en"))
    'call 5550100 by'
    """

    language: str
    names: Digests = frozenset()
    style: Digests = frozenset()
    common: Digests = frozenset()
    cues: dict[int, Digests] = {}
    new_words_are_names: bool = False
    derives_numbers: bool = False
    private: Digests = frozenset()
    private_numbers: Digests = frozenset()
    implied: Digests = frozenset()
    rare: Digests = frozenset()
    rare_pairs: Digests = frozenset()
    name_pairs: Digests = frozenset()
    name_markers: Digests = frozenset()
    unmarked: Digests = frozenset()
    opening_names: Digests = frozenset()
    supplies_addresses: bool = False
    shortens_codes: bool = False
    version: int = 1

    @classmethod
    def learn(
        cls, rows: Sequence[tuple[str, str]], language: str, source_language: str, *, is_whole_file: bool = True
    ) -> Self:
        """Learn from training rows which words are names and which are house style.

        Args:
            rows: Pairs of a source and its target.
            language: The language of the targets.
            source_language: The language of the sources.
            is_whole_file: Whether these are all the training rows. Then a word that every target adds is house
                style, even in a very small file. A few rows of a larger file may all be about one customer.

        Returns:
            The facts of these rows.
        """
        usage = Usage(rows, language, source_language)
        cues = usage.cues()
        style = {word for word in usage.lacking if usage.is_style(word, is_whole_file)} - cues.keys()
        names = set(filter(usage.is_name, usage.words)) - style
        implied = set(filter(usage.is_implied, usage.lacking)) - style if is_whole_file else set()
        private_numbers = usage.private_numbers() - style - implied
        private = set(filter(usage.is_private_name, names - implied - cues.keys()))
        private |= usage.private_addresses() - style - implied
        rare = usage.rare_words(is_whole_file) - style - implied
        rare_pairs = {text for phrase in usage.rare_phrases(rare) for text in phrase.pairs()}
        name_pairs = set[str]()
        for phrase in usage.name_phrases(rare):
            rare.update(phrase.words)
            private.update(phrase.words)
            name_pairs.update(phrase.pairs() or [pair(phrase.before, phrase.words[0])])
        markers = usage.name_markers()
        return cls(
            language=language,
            names=_digests(names),
            style=_digests(style),
            common=_digests(usage.words - names - style),
            cues={word_digest(name): _digests(words) for name, words in sorted(cues.items())},
            new_words_are_names=usage.new_words_are_names(),
            derives_numbers=usage.derives_numbers(),
            private=_digests(private),
            private_numbers=frozenset(map(_number_digest, private_numbers)),
            implied=_digests(implied),
            rare=_digests(rare),
            rare_pairs=_digests(rare_pairs),
            name_pairs=_digests(name_pairs),
            name_markers=_digests(markers),
            unmarked=_digests(usage.unmarked_words(markers)),
            opening_names=_digests(usage.opening_names() - names - style),
            supplies_addresses=usage.supplies_addresses(),
            shortens_codes=usage.shortens_codes(),
            version=_VERSION,
        )

    def extended(self, more: Self) -> Self:
        """Return these facts with what other rows say about the words that these do not know."""
        known = self.names | self.style | self.common | self.implied
        kinds = ("names", "style", "common", "private", "implied")
        update: dict[str, object] = {kind: getattr(self, kind) | (getattr(more, kind) - known) for kind in kinds}
        update["cues"] = {name: words for name, words in more.cues.items() if name not in known} | self.cues
        update["private_numbers"] = self.private_numbers | more.private_numbers
        update["rare"] = self.rare | (more.rare - self.style - self.common - self.implied)
        update["rare_pairs"] = self.rare_pairs | more.rare_pairs
        update["name_pairs"] = self.name_pairs | more.name_pairs
        return self.model_copy(update=update)

    def knows(self, word: TargetWord) -> bool:
        """Tell whether a training row has this word."""
        digest = word_digest(word.text)
        return digest in self.common or digest in self.names or digest in self.style

    def house_style(self, text: str, source: SourceText) -> list[str]:
        """Return the names, numbers and addresses of a text that need no support, and that the source lacks."""
        words = (word for word in target_words(text, self.language) if word_digest(word.text) in self.style)
        return [text[word.start : word.end] for word in words if word.is_name_like and not source.supports(word)]

    def unsupported(self, text: str, source: SourceText) -> list[TargetWord]:
        """Return the words for which a prediction gets a warning.

        Those are the names, numbers and addresses that the source lacks or has otherwise, and the rare phrases of
        other rows.
        """
        words = target_words(text, self.language)
        starts = {word.start for word in self.lacking(text, source)}
        for adjacent in pairwise(words):
            if _is_pair_in(self.rare_pairs, *adjacent) and all(self._is_rare(word, source) for word in adjacent):
                starts.update(word.start for word in adjacent)
        for miscopy in self._miscopies(text, source):
            starts.update(word.start for word in words if miscopy.start <= word.start < miscopy.end)
        return [word for word in words if word.start in starts]

    def lacking(self, text: str, source: SourceText) -> list[TargetWord]:
        """Return the names, numbers and addresses of a text that the source lacks."""
        words = target_words(text, self.language)
        in_names = self._marked_names(text, words, source)
        if words and words[0].form == "unknown" and word_digest(words[0].text) in self.opening_names:
            in_names.add(words[0].start)
        for adjacent in pairwise(words if self.name_pairs else ()):
            if _is_pair_in(self.name_pairs, *adjacent):
                in_names.update(word.start for word in adjacent if self._is_rare(word, source))
        facts = (word for word in words if word.start in in_names or self._is_fact(word))
        return [word for word in facts if not self._is_supported(word, source)]

    def _marked_names(self, text: str, words: Sequence[TargetWord], source: SourceText) -> set[int]:
        """Return the starts of the unsupported words that stand just before a name marker, where case tells nothing."""
        starts = set[int]()
        if not self.name_markers:
            return starts
        length = 0  # of the name so far, from its end
        for following, word in pairwise(reversed(words)):
            may_be_name = (
                (0 < length < _MAX_MARKED_WORDS or word_digest(following.text) in self.name_markers)
                and word.form in ("unknown", "capital")
                and not text[word.end : following.start].strip(" -")
                and not any(word_digest(word.text) in digests for digests in (self.style, self.unmarked))
            )
            if may_be_name and not self._is_supported(word, source):
                starts.add(word.start)
                length += 1
            else:
                length = 0
        return starts

    def grounded(self, text: str, source: SourceText) -> str:
        """Return a neighbour's target without the names, numbers, addresses and rare words that the source lacks."""
        starts = {word.start for word in self.lacking(text, source)}
        words = target_words(text, self.language)
        return without(text, [word for word in words if word.start in starts or self._is_rare(word, source)])

    def repaired(self, text: str, source: SourceText) -> str:
        """Return a prediction with the source's whole codes and currency signs, where those are certain."""
        return corrected(text, self._miscopies(text, source))

    def _miscopies(self, text: str, source: SourceText) -> list[Miscopy]:
        codes = [] if self.shortens_codes else list(partial_codes(text, source))
        if self.version < _VERSION:
            codes = [code._replace(correction=None) for code in codes]
        amounts = list(wrong_currencies(text, source))
        return amounts + [code for code in codes if not any(start <= code.start < end for start, end, _ in amounts)]

    def _is_rare(self, word: TargetWord, source: SourceText) -> bool:
        """Tell whether a word is a rare word of the training targets that the source lacks."""
        return word_digest(word.text) in self.rare and not (source.supports(word) or source.has_stem(word))

    def invented(self, text: str, source: SourceText) -> list[TargetWord]:
        """Return the facts of a text that the source lacks, except those that a model may rightly supply."""
        return [word for word in self.lacking(text, source) if not self._may_be_derived(word)]

    def borrowed(self, text: str, source: SourceText, withheld: frozenset[object] = frozenset()) -> list[TargetWord]:
        """Return the invented words of a text that belong to another row, and so must be deleted.

        Args:
            text: A prediction.
            source: Its source.
            withheld: The `identity` of each word that was deleted from the row's neighbours.

        Returns:
            The words that a neighbour or a training target has, unless targets often imply them.
        """
        return [
            word
            for word in self.invented(text, source)
            if word_digest(word.text) not in self.implied and (word.identity in withheld or self._is_private(word))
        ]

    def _is_private(self, word: TargetWord) -> bool:
        if word.form == "number":
            return is_identifier(word) and _number_digest(word.text) in self.private_numbers
        return word_digest(word.text) in self.private

    def _may_be_derived(self, word: TargetWord) -> bool:
        if word.form == "number":
            return self.derives_numbers and not self._is_private(word)
        if word.form == "address":
            return self.supplies_addresses and not self._is_private(word)
        return word_digest(word.text) in self.cues

    def _is_supported(self, word: TargetWord, source: SourceText) -> bool:
        if source.supports(word):
            return True
        digest = word_digest(word.text)
        if digest not in self.private and source.has_stem(word):
            return True
        cues = self.cues.get(digest)
        return bool(cues and not cues.isdisjoint(map(word_digest, source.names)))

    def _is_fact(self, word: TargetWord) -> bool:
        digest = word_digest(word.text)
        if digest in self.style:
            return False
        if word.form == "number":
            return not self._is_known_phrase(word)
        if word.form == "address":
            return not self._was_style_in_pieces(word)
        if word.form == "name":
            return True
        if word.form == "common":
            return digest in self.private and not word.text.islower()  # a name that the Japanese dictionary lacks
        if digest in self.names:
            return True
        return digest not in self.common and (word.form == "capital" or self.new_words_are_names)

    def _was_style_in_pieces(self, address: TargetWord) -> bool:
        """Tell whether an earlier run, which did not store addresses whole, may have had one as house style."""
        if self.version >= _VERSION:
            return False
        pieces = _digests(_ADDRESS_PIECE.findall(address.text))
        return not (pieces.isdisjoint(self.style) and pieces.isdisjoint(self.implied))

    def _is_known_phrase(self, number: TargetWord) -> bool:
        """Tell whether each piece of a number such as `555-0100` or `twenty-four` needs no support.

        Earlier runs stored the pieces, and stored number words as common words.
        """
        pieces = _PIECE.findall(number.text)
        is_in_words = number.text.isascii() and not any(map(str.isdecimal, number.text))
        return all(
            word_digest(piece) in self.style or (is_in_words and word_digest(piece) in self.common) for piece in pieces
        )


@lru_cache(maxsize=2**16)
def word_digest(word: str) -> int:
    """Return the number under which a run stores what it knows of a word."""
    return int.from_bytes(blake2b(word.encode(errors="surrogatepass"), digest_size=6).digest())


def _digests(words: Iterable[str]) -> frozenset[int]:
    return frozenset(map(word_digest, words))


def _is_pair_in(pairs: frozenset[int], first: TargetWord, second: TargetWord) -> bool:
    return bool(pairs) and word_digest(pair(first.text, second.text)) in pairs


def _number_digest(word: str) -> int:
    return word_digest(word) % _NUMBER_DIGEST_RANGE
