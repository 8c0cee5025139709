"""Describes each word of a row's candidate texts by how well the beams, the source and the neighbours support it."""

from collections import Counter
from collections.abc import Sequence, Set
from math import exp, log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, softmax

from gen.types import Hypothesis, RowWarning
from retrieval.grounding.word_counts import WordCounts
from retrieval.words import split_words

Array = NDArray[np.float64]
Word = tuple[str, int]  # with the number of its earlier occurrences, since ROUGE counts repeats

# Runs store their weights under these names. So the meaning of a name must never change.
WORD_FEATURES = (
    "bias",
    "probability",
    "source_length",
    "source_truncated",
    "unsupported",
    "beams",
    "beams_by_probability",
    "only_beam",
    "only_beam_by_probability",
    "no_beam",
    "in_source",
    "source_position",
    "source_count",
    "source_lead",
    "neighbours",
    "neighbours_in_source",
    "closest_neighbour",
    "repeat",
    "number",
    "copy_rate",
    "target_count",
    "target_count_not_in_source",
)
LENGTH_FEATURES = ("length", "length_of_beams", "length_of_neighbours")

_SOURCE_CHARACTERS = 20_000  # of a source are read
_LEAD_WORDS = 40
_HALVING_POSITION = 10  # `source_position` is 1 for the first word, and a half for this one
_BEAM_SHARPNESS = 5  # beams vote with the softmax of this many times their mean log-probability
_PRIOR_RANGE = (0.05, 0.99)
_USUAL_COPY_RATE = 0.2
_PSEUDO_COUNT = 2


class Evidence(NamedTuple):
    """What is known of a row after the search.

    Attributes:
        beams: The texts of the free search, best first.
        neighbours: The grounded targets of the neighbours.
        warnings: Those of the row, if the first beam is its prediction.
    """

    beams: Sequence[Hypothesis]
    neighbours: Sequence[str] = ()
    warnings: Set[RowWarning] = frozenset()


class WordTable(NamedTuple):
    """The words of a row's beams and neighbours, as the input of the quality model.

    Attributes:
        words: The distinct words.
        features: (words, `WORD_FEATURES`)
        prior: For each word, the log-odds that the true target has it, judging by the beams alone.
        lengths: The `LENGTH_FEATURES`, which are numbers of words.
    """

    words: list[Word]
    features: Array
    prior: Array
    lengths: Array


def numbered_words(text: str, language: str) -> list[Word]:
    """Split a text into words, and number the repeats.

    >>> numbered_words("Up, up", "en")
    [('up', 0), ('up', 1)]
    """
    seen: dict[str, int] = {}
    words = []
    for word in split_words(text, language):
        seen[word] = seen.get(word, -1) + 1
        words.append((word, seen[word]))
    return words


class WordFeatures:
    """Builds the word tables of rows.

    Args:
        language: The language of the targets.
        source_language: The language of the sources.
        counts: What the training rows say about each word. A run without `seq2seq.candidates` has none.
    """

    def __init__(self, language: str, source_language: str, counts: WordCounts | None) -> None:
        self.language = language
        self._source_language = source_language
        self._counts = counts or WordCounts(by_digest={})

    def table(self, source: str, evidence: Evidence) -> WordTable:
        """Return the features of every word that a beam or a neighbour has."""
        beams = [numbered_words(beam.text, self.language) for beam in evidence.beams]
        neighbours = [numbered_words(text, self.language) for text in evidence.neighbours]
        words = list(dict.fromkeys(word for text in (*beams, *neighbours) for word in text))
        log_probs = np.array([beam.mean_log_prob for beam in evidence.beams]).clip(min=-100)
        votes = softmax(_BEAM_SHARPNESS * log_probs) @ _incidence(beams, words)
        probability = exp(log_probs.max())
        columns = {
            "bias": 1,
            "probability": probability - 0.5,
            "source_truncated": "truncated" in evidence.warnings,
            "unsupported": "unsupported" in evidence.warnings,
            # A lone beam always agrees with itself, so it has weights of its own.
            "beams": votes * (len(beams) > 1),
            "beams_by_probability": votes * probability * (len(beams) > 1),
            "only_beam": votes * (len(beams) == 1),
            "only_beam_by_probability": votes * probability * (len(beams) == 1),
            "no_beam": votes == 0,
            "repeat": [earlier > 0 for _, earlier in words],
            "number": [text[:1].isdigit() for text, _ in words],
            **(by_source := self._source_columns(source, words)),
            **self._training_columns(words, by_source["in_source"]),
            **_neighbour_columns(_incidence(neighbours, words), votes, by_source["in_source"]),
        }
        features = np.empty((len(words), len(WORD_FEATURES)))
        for index, name in enumerate(WORD_FEATURES):
            features[:, index] = columns[name]
        neighbour_length = sum(map(len, neighbours)) / len(neighbours) if neighbours else votes.sum()
        prior = logit((votes * probability).clip(*_PRIOR_RANGE))
        return WordTable(words, features, prior, np.array([1, votes.sum(), neighbour_length]))

    def _source_columns(self, source: str, words: Sequence[Word]) -> dict[str, Array]:
        source_words = split_words(source[:_SOURCE_CHARACTERS], self._source_language)
        counts = Counter(source_words)
        first_positions = dict(zip(reversed(source_words), range(len(source_words) - 1, -1, -1), strict=True))
        in_source = np.array([counts[text] > earlier for text, earlier in words], dtype=float)
        positions = np.array([first_positions.get(text, 0) for text, _ in words])
        return {
            "source_length": np.full(len(words), log1p(len(source_words)) / 2 - 2),  # near 0 for a paragraph
            "in_source": in_source,
            "source_position": in_source / (1 + positions / _HALVING_POSITION),
            "source_count": in_source * np.log1p([counts[text] for text, _ in words]),
            "source_lead": in_source * (positions < _LEAD_WORDS),
        }

    def _training_columns(self, words: Sequence[Word], in_source: Array) -> dict[str, Array]:
        targets, sources, both = np.array([self._counts.of(text) for text, _ in words]).reshape(-1, 3).T
        copy_rate = (both + _USUAL_COPY_RATE * _PSEUDO_COUNT) / (sources + _PSEUDO_COUNT)
        target_count = np.log1p(targets) / 4
        return {
            "copy_rate": in_source * logit(copy_rate) / 2,
            "target_count": target_count,
            "target_count_not_in_source": target_count * (1 - in_source),
        }


def _neighbour_columns(neighbours: Array, votes: Array, in_source: Array) -> dict[str, Array]:
    fraction = neighbours.sum(axis=0) / max(len(neighbours), 1)
    overlap_with_beams = 2 * (neighbours @ votes) / np.maximum(neighbours.sum(axis=1) + votes.sum(), 1)
    return {
        "neighbours": fraction,
        "neighbours_in_source": fraction * in_source,
        "closest_neighbour": (neighbours * overlap_with_beams[:, None]).max(axis=0, initial=0),
    }


def _incidence(texts: Sequence[Sequence[Word]], words: Sequence[Word]) -> Array:
    """Return (texts, words), with 1 where a text has a word."""
    rows = [[word in text for word in words] for text in map(frozenset, texts)]
    return np.array(rows, dtype=float).reshape(len(texts), len(words))
