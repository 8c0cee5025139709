"""Counts how training rows use each word, and from that tells names, house style and private words apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import pairwise

from retrieval.grounding import dates
from retrieval.grounding.addresses import looks_personal
from retrieval.grounding.miscopies import has_whole_code, partial_codes
from retrieval.grounding.numerals import word_value
from retrieval.grounding.phrases import RarePhrase, rare_phrases
from retrieval.grounding.slots import Slot, Target, variable_slots
from retrieval.grounding.words import SourceText, TargetWord, target_words
from retrieval.words import primary_language

_MANY_ROWS = 8  # a handful of rows may all be about one customer
_FEW_ROWS = 3
_STYLE_ROW_FRACTION = 0.003  # of all rows
_STYLE_LACKING_FRACTION = 2 / 3  # of the targets that have the word
_OPENER_LACKING_FRACTION = 1 / 4
_CUE_FRACTION = 0.5
_MIN_RARE_WORDS = 20  # to tell what a new word is likely to be
_MIN_LACKING_COMMON = 5  # rows that write a word without their source, for it to be no name
_MIN_DERIVED_NUMBERS = 5
_CAPITAL_RATIO = 2  # a name has a capital more than twice as often as it has none
_LARGE_FILE_ROWS = 200  # from which rarity tells a name
_RARE_SOURCE_FRACTION = 0.02
# Without capitals, a word can be the value of a slot only if at most these fractions of the rows have it.
_SLOT_SOURCE_FRACTION = 0.05
_SLOT_TARGET_FRACTION = 0.2
_TEMPLATE_FRACTION = 0.2  # of all rows, for a slot to be part of a template
_RARE_ROW_FRACTION = 1 / 4  # in a very small file, a word of one or two rows is not rare
_CUSTOMER_ROW_FRACTION = 0.1  # of all rows, that may be about one customer
_PARTIAL_CODE_RATIO = 0.1  # to the targets with a whole code, from which it is usual to shorten codes
_MIN_NAMES_BEFORE_MARKER = 20  # different ones
_MARKER_NAME_FRACTION = 0.85  # of the words before it
_OPENING_NAME_FRACTION = 0.5  # of the targets
_NAME_PART_FRACTION = 1 / 3  # of the targets that copy a word
_CAPITALISES_NOUNS = ("de", "lb")
_IDENTIFIER = re.compile(r"[a-z]*(?:\d-?){4,}[a-z\d]*")
_FIRST_KANJI = "一"
_KANJI_OR_KATAKANA = re.compile("[一-鿿]+|[ァ-ヺー]+")
_PHONE_NUMBER = re.compile(r"0\d{6,}|(?:\d+-)+\d+")


def is_identifier(word: TargetWord) -> bool:
    """Tell whether a number may be that of a phone, an order or an account, and not a year or an amount.

    >>> [word.text for word in target_words("A48213, 555-0100, 2024, 12,500 or 30", "en") if is_identifier(word)]
    ['a48213', '555-0100']
    """
    has_no_separators = word.end - word.start == len(word.text)
    return has_no_separators and _looks_like_identifier(word.text)


def _looks_like_identifier(text: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(text)) and not (text.isdecimal() and dates.is_year(Decimal(text)))


def _is_impersonal_number(word: TargetWord) -> bool:
    """Tell whether a word is a year or a small whole number, which says nothing about a person."""
    value = word.numbers[0].readings[0] if len(word.numbers) == 1 else None
    return isinstance(value, Decimal) and (dates.is_year(value) or (value < 100 and value == int(value)))


class Usage:
    """The statistics of the words of some rows.

    Args:
        rows: Pairs of a source and its target.
        language: The language of the targets.
        source_language: The language of the sources.

    Attributes:
        words: The words of the sources and the targets, without the numbers.
        lacking: For each word, the rows that have it in the target but not in the source.
        copies_rare_words: Whether targets take most of their rare words from their sources.
    """

    def __init__(self, rows: Sequence[tuple[str, str]], language: str, source_language: str) -> None:
        self._rows = list(dict.fromkeys(rows))
        self._language = primary_language(language)
        self._source_language = primary_language(source_language)
        self._upper = Counter[str]()
        self._lower = Counter[str]()
        self._in_sources = Counter[str]()
        self._in_targets = Counter[str]()
        self._proper = set[str]()  # capitalised within a sentence, or a proper noun of the dictionary
        self._numbers = dict[str, TargetWord]()
        self._addresses = set[str]()
        self._plain = Counter[str]()  # the targets that have a word without a capital
        self._codes = Counter[str]()  # the targets that have a `whole` or a `partial` code of their source
        self._names_before = defaultdict[str, list[str]](list)  # the copied names that precede a word of the targets
        self._common_before = defaultdict[str, list[str]](list)  # the other copied words that do
        self._source_identifiers = list[set[str]]()
        self.lacking = defaultdict[str, list[int]](list)
        targets = [self._count(row, source, target) for row, (source, target) in enumerate(self._rows)]

        self.words = set(filter(self._is_no_number, {*self._in_sources, *self._in_targets}))
        rare = [word for word, count in self._in_targets.items() if count < _FEW_ROWS]
        self._has_rare_words = len(rare) >= _MIN_RARE_WORDS
        rare = rare or list(self._in_targets)
        self.copies_rare_words = 2 * sum(word in self.lacking for word in rare) < len(rare)

        self._variable_rows = defaultdict[str, set[int]](set)  # the rows that have a word in a variable slot
        self._personal = set[str]()
        self._before_names = set[str]()  # the words after which a template has the name of its row
        self._read_slots(targets)
        self._targets = targets

    def _count(self, row: int, source_text: str, target: str) -> Target:
        source = SourceText(source_text, self._source_language)
        words = target_words(target, self._language)
        upper, lower = source.by_case()
        self._upper.update(upper | {word.text for word in words if word.form in ("name", "capital")})
        self._lower.update(lower | {word.text for word in words if word.form == "common"})
        self._proper.update(word.text for word in words if word.form == "name")
        if not upper <= self._proper:
            self._proper.update(upper & source.capitalised_in_sentence())
        self._in_sources.update(source.words)
        self._in_targets.update({word.text for word in words})
        self._numbers.update((word.text, word) for word in words if word.form == "number")
        self._addresses.update(word.text for word in words if word.form == "address")
        self._plain.update({word.text for word in words if word.form in ("common", "unknown")})
        for first, second in pairwise(words):
            if first.text in upper:
                self._names_before[second.text].append(first.text)
            elif first.text in lower:
                self._common_before[second.text].append(first.text)
        self._codes.update(whole=has_whole_code(target, source), partial=any(partial_codes(target, source)))
        self._source_identifiers.append({word for word in source.words - lower - upper if _looks_like_identifier(word)})
        lacking = frozenset(word.text for word in words if not (source.supports(word) or source.has_stem(word)))
        for word in lacking:
            self.lacking[word].append(row)
        return Target(target, words, lacking)

    def _is_no_number(self, word: str) -> bool:
        if word in self._numbers or any(map(str.isdecimal, word)):
            return False
        return word_value(word, self._language) is None

    def _read_slots(self, targets: Sequence[Target]) -> None:
        in_templates = defaultdict[str, set[int]](set)
        for slot in variable_slots(targets, self._may_vary):
            is_template = slot.has_title or len(slot.fillings) >= _TEMPLATE_FRACTION * len(self._rows)
            if slot.is_personal and is_template and self._holds_names(slot):
                self._before_names.add(slot.before)
            for row, words, _ in slot.fillings:
                if slot.is_default(words):
                    continue
                for word in words:
                    self._variable_rows[word].add(row)
                    is_evident = slot.has_title or word in self._proper or self._is_ever_copied(word)
                    if slot.is_personal and is_template and is_evident:
                        in_templates[word].add(row)
        if self._language == self._source_language:
            self._personal = {word for word, rows in in_templates.items() if 2 * len(rows) > self._in_targets[word]}

    def _holds_names(self, slot: Slot) -> bool:
        names = sum(filling.words[0] in self._proper for filling in slot.fillings)
        return bool(slot.before) and 2 * names > len(slot.fillings)

    def _may_vary(self, word: TargetWord) -> bool:
        if word.form == "address":
            return self._is_ever_copied(word.text)  # the others may be the links and mailboxes of a help desk
        if word.form in ("name", "number", "common"):
            return word.form != "common"
        if self._lower[word.text]:
            return self._is_capitalised(word.text)
        if word.text in self._proper:
            return True
        is_rare_in_sources = self._in_sources[word.text] <= max(_FEW_ROWS, _SLOT_SOURCE_FRACTION * len(self._rows))
        return is_rare_in_sources and self._in_targets[word.text] <= _SLOT_TARGET_FRACTION * len(self._rows)

    def _is_capitalised(self, word: str) -> bool:
        return self._upper[word] > _CAPITAL_RATIO * self._lower[word]

    def _lacking_count(self, word: str) -> int:
        return len(self.lacking.get(word, ()))

    def _is_ever_copied(self, word: str) -> bool:
        return self._lacking_count(word) < self._in_targets[word]

    def new_words_are_names(self) -> bool:
        """Tell whether a word that no row has is likely to be a name."""
        return len(self._rows) >= _LARGE_FILE_ROWS and self._has_rare_words and self.copies_rare_words

    def is_name(self, word: str) -> bool:
        """Tell whether a word is a name, by its position, its capitals or its rarity."""
        if word in self._personal:
            return True
        lacking = self._lacking_count(word)
        if self._upper[word] or self._lower[word]:
            # A word such as `Sorry` has a capital only because it starts its sentences.
            is_opener = lacking >= max(_FEW_ROWS, _OPENER_LACKING_FRACTION * self._in_targets[word])
            return self._is_capitalised(word) and (word in self._proper or not is_opener)
        # With no case to go by, a name is a rare word that targets take from their sources.
        if not self.copies_rare_words or lacking >= _MIN_LACKING_COMMON:
            return False
        if len(self._rows) < _LARGE_FILE_ROWS:
            return not word.islower()
        return self._in_sources[word] < _RARE_SOURCE_FRACTION * len(self._rows)

    def name_markers(self) -> set[str]:
        """Return the words of the targets that nearly always follow a name, such as `inc` and `says` in headlines."""
        return {
            word
            for word, names in self._names_before.items()
            if len(set(names)) >= _MIN_NAMES_BEFORE_MARKER
            and len(names) >= _MARKER_NAME_FRACTION * (len(names) + len(self._common_before[word]))
        }

    def unmarked_words(self, markers: set[str]) -> set[str]:
        """Return the words that are no part of a name where they stand before these markers.

        Those are common words, as in `Acme unit buys`, and the markers that are not parts of names themselves.
        """
        common = Counter(word for marker in markers for word in self._common_before[marker])
        names = Counter(word for marker in markers for word in self._names_before[marker])
        usually_common = {word for word, count in common.items() if count > max(names[word], 1)}
        return usually_common | {marker for marker in markers if not names[marker]}

    def opening_names(self) -> set[str]:
        """Return the words that are a name at the start of a target without capitals, such as `general`.

        There are none unless most targets start with a name. Those words are often copied from one with a capital.
        """
        openers = (target.words[0] for target in self._targets if target.words)
        names = sum(
            word.form == "unknown" and word.text in self._proper and self._is_capitalised(word.text) for word in openers
        )
        if len(self._rows) < _LARGE_FILE_ROWS or names <= _OPENING_NAME_FRACTION * len(self._rows):
            return set()
        capitalised = Counter(word for words in self._names_before.values() for word in words)
        common = Counter(word for words in self._common_before.values() for word in words)
        often = (word for word, count in capitalised.items() if count >= _NAME_PART_FRACTION * (count + common[word]))
        return self._proper.intersection(often)

    def is_style(self, word: str, is_whole_file: bool) -> bool:
        """Tell whether a word is house style: many unrelated targets have it, and their sources mostly do not."""
        lacking = self._lacking_count(word)
        if word in self._personal or lacking < max(_FEW_ROWS, _STYLE_LACKING_FRACTION * self._in_targets[word]):
            return False
        enough = _STYLE_ROW_FRACTION * len(self._rows) if self._in_sources[word] else 0
        if dates.name_reading(word) or (word in self._numbers and _is_impersonal_number(self._numbers[word])):
            return lacking >= enough
        if is_whole_file and lacking == len(self._rows):
            return True
        # A name that some source gives may be that of a customer who wrote often.
        many = 2 * _MANY_ROWS if self._is_ever_copied(word) and 2 * lacking < len(self._rows) else _MANY_ROWS
        return self._unrelated_rows(word) >= max(many, enough)

    def _unrelated_rows(self, word: str) -> int:
        """Count the rows that write a word without their source, outside variable slots.

        Rows count once if they have the same source, or if their sources share a number such as that of an order.
        """
        seen = set[str]()
        count = 0
        for row in self.lacking.get(word, ()):
            marks = {self._rows[row][0], *self._source_identifiers[row]}
            count += row not in self._variable_rows.get(word, ()) and seen.isdisjoint(marks)
            seen |= marks
        return count

    def is_implied(self, word: str) -> bool:
        """Tell whether a target may rightly have a name that its source lacks, as a headline may name the country."""
        if word in self._personal or word not in self.lacking:
            return False
        rows = self._unrelated_rows(word)
        if not self._is_ever_copied(word):
            return rows >= _FEW_ROWS and word not in self._variable_rows
        return rows >= 2 * _MANY_ROWS or (rows > 0 and self._is_well_known(word))

    def _is_well_known(self, word: str) -> bool:
        """Tell whether many sources mention a name that their targets leave out, so that it belongs to no row."""
        copied = self._in_targets[word] - self._lacking_count(word)
        return self._in_sources[word] + self._in_unspaced_sources[word] - copied >= _MANY_ROWS

    @cached_property
    def _in_unspaced_sources(self) -> Counter[str]:
        """About how many sources have each Japanese name of the targets. Tokenizing them would take much longer."""
        counts = Counter[str]()
        if self._source_language != "ja":
            return counts
        for source, _ in self._rows:
            runs = set(_KANJI_OR_KATAKANA.findall(source))
            starts = {run[:length] for run in runs for length in (2, 3) if run[0] >= _FIRST_KANJI}
            counts.update(self._proper.intersection(runs | starts))
        return counts

    def is_private_name(self, word: str) -> bool:
        """Tell whether a name is certain enough to be deleted from a prediction whose source lacks it."""
        if not self._in_targets[word] or self._language != self._source_language:
            return False
        if word in self._personal:
            return True
        is_proper = word in self._proper and self._language not in _CAPITALISES_NOUNS
        is_always_copied = word not in self.lacking and self._in_sources[word] >= self._in_targets[word]
        return (is_proper or is_always_copied) and not self._is_well_known(word)

    def rare_words(self, is_whole_file: bool) -> set[str]:
        """Return the words without a capital that may belong to their rows, as a name in lower case does."""
        if self._language != self._source_language:
            return set()
        most_rows = _RARE_ROW_FRACTION * len(self._rows)
        candidates = set(filter(self._is_rare, self._plain))
        rare = {word for word in candidates if self._plain[word] <= most_rows}
        if not is_whole_file:
            # A few added rows cannot show that a word is rare. Several words that one of them copies may be a name.
            copied = candidates - self.lacking.keys()
            rare.update(word for phrase in self.rare_phrases(copied) if len(phrase.words) > 1 for word in phrase.words)
        return rare

    def _is_rare(self, word: str) -> bool:
        rows = self._plain[word]
        # `_lower` counts sources and targets, and only those whose capitals tell something.
        in_sources = self._lower[word] - rows if self._lower[word] else self._in_sources[word]
        if in_sources - rows >= _MANY_ROWS:
            return False  # an ordinary word, which many sources have and their targets leave out
        if word not in self.lacking:
            return rows < _FEW_ROWS or rows <= _RARE_SOURCE_FRACTION * len(self._rows)
        return rows < _FEW_ROWS and (self.copies_rare_words or self._is_ever_copied(word) or word in self._proper)

    def rare_phrases(self, rare: set[str]) -> list[RarePhrase]:
        """Return the runs of the given rare words in the targets."""

        def is_rare(word: TargetWord) -> bool:
            return word.text in rare and word.text.islower() and word.form in ("common", "unknown")

        return [phrase for target in self._targets for phrase in rare_phrases(target, is_rare)]

    def name_phrases(self, rare: set[str]) -> list[RarePhrase]:
        """Return the names in lower case: words that are rare or only ever copied, where a template has names."""
        if not self._before_names or self._language != self._source_language:
            return []
        most_rows = _CUSTOMER_ROW_FRACTION * len(self._rows)
        copied = {word for word, rows in self._plain.items() if rows <= most_rows and word not in self.lacking}
        return list(filter(self._is_name_phrase, self.rare_phrases(rare | copied)))

    def _is_name_phrase(self, phrase: RarePhrase) -> bool:
        if not phrase.may_be_name or phrase.before not in self._before_names:
            return False
        return phrase.is_copied or (len(phrase.words) > 1 and self._proper.issuperset(phrase.words))

    def shortens_codes(self) -> bool:
        """Tell whether it is usual for targets to have only a part of a code, such as `77123` for `AB-77123`."""
        return self._codes["partial"] > _PARTIAL_CODE_RATIO * self._codes["whole"]

    def private_addresses(self) -> set[str]:
        """Return the addresses of the targets, except the links of a file whose targets supply links."""
        if not self.supplies_addresses():
            return self._addresses
        return {address for address in self._addresses if looks_personal(address) or self._is_ever_copied(address)}

    def supplies_addresses(self) -> bool:
        """Tell whether most addresses of the targets are not in their sources, as with links to help pages."""
        supplied = sum(not self._is_ever_copied(address) for address in self._addresses)
        return supplied >= _FEW_ROWS and 2 * supplied > len(self._addresses)

    def private_numbers(self) -> set[str]:
        """Return the numbers of the targets that identify something, and that a model cannot work out."""
        identifiers = {text for text, word in self._numbers.items() if is_identifier(word)}
        if not self.derives_numbers():
            return identifiers
        return {text for text in identifiers if text in self._personal or _PHONE_NUMBER.fullmatch(text)}

    def derives_numbers(self) -> bool:
        """Tell whether most numbers of the targets are not in their sources, as with sums."""
        numbers = [text for text, word in self._numbers.items() if not (text in self._personal and is_identifier(word))]
        derived = sum(2 * self._lacking_count(word) > self._in_targets[word] for word in numbers)
        return derived >= _MIN_DERIVED_NUMBERS and 2 * derived > len(numbers)

    def cues(self) -> dict[str, set[str]]:
        """Return, for each translated name, the names in the sources that mostly go with it."""
        translated = [] if self.copies_rare_words else list(filter(self._is_translated, self.lacking))
        if not translated:
            return {}
        names = [self._source_names(source) for source, _ in self._rows]
        overall = Counter(name for row_names in names for name in row_names)
        cues = {}
        for word in translated:
            rows = self.lacking[word]
            together = Counter(name for row in rows for name in names[row])
            cues[word] = {
                name for name, count in together.items() if count >= _CUE_FRACTION * max(len(rows), overall[name])
            }
        is_translation = self._language != self._source_language
        return {
            word: own
            for word, own in cues.items()
            if (own and is_translation) or not self.is_style(word, is_whole_file=True)
        }

    def _is_translated(self, word: str) -> bool:
        if word in self._personal or (self._language == self._source_language and self._is_ever_copied(word)):
            return False
        is_mostly_lacking = self._lacking_count(word) >= _STYLE_LACKING_FRACTION * self._in_targets[word]
        return is_mostly_lacking and word in self.words and self.is_name(word)

    def _source_names(self, source: str) -> set[str]:
        names = SourceText(source, self._source_language).names
        return {name for name in names if self._upper[name] >= _CAPITAL_RATIO * self._lower[name]}
