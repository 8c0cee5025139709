"""Scores how unusually similar two entries of a table are, with a model that is fitted to the table itself.

A pair's similarity is a weighted mean of its evidence. It is a likely match if that stands out from the two entries'
other candidates, as in mining parallel sentences (Artetxe and Schwenk, 2019), and if the table has many such pairs.
The weights are then fitted to tell the likely matches from their rivals, and all is scored again.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from gen.linkage.blocking import ranks
from gen.linkage.columns import LONG_FIELD_LENGTH, Column
from gen.linkage.evidence import evidence

# Gives the work of each block of an array, joined. It has a description for its progress, and the size of a block.
InBlocks = Callable[[str | None, np.ndarray, Callable[[np.ndarray], np.ndarray], int], np.ndarray]

CANDIDATES = 10  # the last of an entry's candidates shows how similar entries are by chance
_DEFAULT_CHANCE = 0.25  # for an entry with fewer candidates
_MAX_CHANCE = 0.5  # a candidate that is more similar is a duplicate, and not chance
_MEASURES = ("letters", "words_within", "numbers", "codes", "ratio", "edits")
_LONG_FIELD_MEASURES = ("words", "codes")
_PAIRS_PER_BLOCK = 2**15
_MAX_EVIDENCE_VALUES = 2**25  # pairs times measures in one array. A very wide table takes fewer pairs at once
_PSEUDO_COUNT = 20  # entries that are added when the fraction of matches is estimated
# A margin is how much more similar a pair is than an entry's best other candidate.
_CLEAR_MARGIN = 0.1
_MAX_MARGIN = 0.3
# Two sources seldom give one price, but half the price is another product. Similarity falls with the ratio of the two.
_CLOSE_RATIO = 0.75
_LEAST_RATIO = 0.4  # times the usual ratio. Below that, it falls no further
_AMOUNT_PENALTY = 0.35

# The weights are fitted on contrasts: a likely match, and a candidate of the same entry that is likely no match.
_LIKELY_MATCH = 0.7  # a score
_NEGATIVES_PER_MATCH = 4
_MAX_CONTRASTS = 30_000
_CONTRAST_SCALE = 4
_L2_PENALTY = 0.25  # on the distance from the initial weights
_ENOUGH_MATCHES = 300  # with this many likely matches the penalty is doubled, and with fewer it is higher still


class _Coefficients(NamedTuple):
    """The terms of a pair's log-odds.

    They were set on half of the entities of three benchmark tables, each sampled with few and many duplicates, with
    one field and all, and linked as well as alone.
    """

    similarity: float
    chance: float
    own_margin: float  # over the first entry's best other candidate
    other_margin: float  # and over the second's
    bias: float
    prior: float


_DUPLICATES = _Coefficients(similarity=16, chance=-7.5, own_margin=2.5, other_margin=2.5, bias=-6.7, prior=1)
_LINKS = _Coefficients(similarity=16, chance=-16, own_margin=7, other_margin=18, bias=-6.6, prior=1.4)


class SimilarityModel:
    """Scores pairs of entries by their similarity.

    Args:
        columns: The column of each field, and that of the whole entry.
        may_differ: The fields that count only as far as they are alike.
        amounts: The fields whose values are expected to be close.
        linked: With two tables, the number of entries of the first. They come before those of the second.
        in_blocks: Does some work block by block, and may keep its results.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        may_differ: Collection[str],
        amounts: Sequence[str],
        linked: int | None,
        in_blocks: InBlocks,
    ) -> None:
        self._columns = columns
        self._may_differ = may_differ
        self._amounts = amounts
        self._usual_ratios: dict[str, float] = {}
        self._linked = linked
        self._in_blocks = in_blocks
        self._size = len(next(iter(columns.values())).of)
        self._measures = [(name, measure) for name, column in columns.items() for measure in _measures_of(column)]
        is_first = [measure == _measures_of(columns[name])[0] for name, measure in self._measures]
        initial = np.array([columns[name].weight for name, _ in self._measures]) * is_first
        self._weights = initial / max(initial.sum(), 1e-9)
        self._correction: np.ndarray | None = None
        self._block_size = min(_PAIRS_PER_BLOCK, _MAX_EVIDENCE_VALUES // len(self._measures))

    def fit(self, candidates: np.ndarray, labelled: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit the model to all candidate pairs and to any labelled ones. Return their scores and similarities."""
        similarities = self._fit_statistics("Comparing", candidates)
        scores = expit(self._log_odds(candidates, similarities))
        self._weights = self._refitted(candidates, similarities, scores)
        self._usual_ratios = self._fit_ratios(candidates[scores > _LIKELY_MATCH])
        similarities = self._fit_statistics("Scoring", candidates)
        log_odds = self._log_odds(candidates, similarities)
        if len(labelled):
            self._correction = self._fitted_correction(labelled, labels)
            log_odds += self._in_blocks("Applying labels", candidates, self._corrections, self._block_size)
        return expit(log_odds), similarities

    def scores(self, pairs: np.ndarray) -> np.ndarray:
        """Score any pairs with the fitted model."""

        def score(block: np.ndarray) -> np.ndarray:
            log_odds = self._log_odds(block, self._similarities(block))
            return expit(log_odds + self._corrections(block))

        return self._in_blocks(None, pairs, score, self._block_size)

    def field_weights(self) -> dict[str, float]:
        """Return each field's fraction of the total weight."""
        fractions = dict.fromkeys(self._columns, 0.0)
        for (name, _), weight in zip(self._measures, self._weights / max(self._weights.sum(), 1e-9), strict=True):
            fractions[name] += weight
        return fractions

    def _evidence(self, pairs: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the measures and their weights. A common value weighs little, and a missing one nothing."""
        measures = [self._measures[number] for number in used]
        found = evidence(self._columns, measures, pairs)
        counts = np.empty((len(pairs), len(used)), np.float32)
        for position, (name, _) in enumerate(measures):
            counts[:, position] = self._columns[name].rarity[self._columns[name].of[pairs]].min(axis=1)
            if name in self._may_differ:
                counts[:, position] *= np.nan_to_num(found[:, position]) ** 2
        return np.nan_to_num(found), counts * ~np.isnan(found)

    def _similarities(self, pairs: np.ndarray) -> np.ndarray:
        (used,) = np.nonzero(self._weights)
        found, counts = self._evidence(pairs, used)
        mean = (found * counts) @ self._weights[used] / np.maximum(counts @ self._weights[used], 1e-9)
        if not self._usual_ratios:
            return mean
        usual = np.array(list(self._usual_ratios.values()))
        ratios = evidence(self._columns, [(name, "ratio") for name in self._usual_ratios], pairs)
        shortfall = np.nan_to_num(usual - np.clip(ratios, _LEAST_RATIO * usual, usual))
        return mean - _AMOUNT_PENALTY * shortfall.max(axis=1)

    def _fit_ratios(self, matches: np.ndarray) -> dict[str, float]:
        """Return for each amount how close the two sides of a likely link usually are, as the ratio of the two."""
        sample = matches[:: len(matches) // self._block_size + 1]
        ratios = evidence(self._columns, [(name, "ratio") for name in self._amounts], sample)
        known = {name: own[~np.isnan(own)] for name, own in zip(self._amounts, ratios.T, strict=True)}
        return {
            name: min(float(np.median(own)), _CLOSE_RATIO) for name, own in known.items() if len(own) >= _PSEUDO_COUNT
        }

    def _fit_statistics(self, description: str, pairs: np.ndarray) -> np.ndarray:
        """Return the candidates' similarities, and store the statistics of them that a pair's score depends on."""
        similarities = self._in_blocks(description, pairs, self._similarities, self._block_size)
        owners = pairs.T.ravel()
        doubled = np.tile(similarities, 2)
        rank = ranks(owners, doubled)
        self._best, self._second, self._chance = (
            np.full(self._size, start, float) for start in (0, 0, _DEFAULT_CHANCE)
        )
        for wanted, found in ((0, self._best), (1, self._second), (CANDIDATES - 1, self._chance)):
            found[owners[rank == wanted]] = doubled[rank == wanted]
        self._chance = np.minimum(self._chance, _MAX_CHANCE)
        # Where many entries link to one, it is no fault of a link that another is closer.
        clear = pairs[self._margins(pairs, similarities)[0] > _CLEAR_MARGIN, 1]
        self._exclusiveness = (len(np.unique(clear)) / max(len(clear), 1)) ** 2
        self._prior = 0.0
        counted = self._log_odds(pairs, similarities)[rank[: len(pairs)] == 0 if self._linked else slice(None)]
        for _ in range(6):  # expectation-maximisation of the fraction of matches (Saerens et al., 2002)
            self._prior = self._prior_of(expit(counted + self._prior).sum())
        return similarities

    def _prior_of(self, matches: float) -> float:
        if self._linked:
            fraction = (matches + _PSEUDO_COUNT / 2) / (self._linked + _PSEUDO_COUNT)
            return _LINKS.prior * float(logit(np.clip(fraction, 0.01, 0.9)))
        matches_per_entry = (2 * matches + _PSEUDO_COUNT / 2) / (self._size + _PSEUDO_COUNT)
        return _DUPLICATES.prior * float(np.log(np.clip(matches_per_entry, 0.01, 3)))

    def _margins(self, pairs: np.ndarray, similarities: np.ndarray) -> np.ndarray:
        """Return (2, pairs): how much more similar a pair is than each entry's best other candidate."""
        best = self._best[pairs.T]
        return similarities - np.where(similarities >= best - 1e-6, self._second[pairs.T], best)

    def _log_odds(self, pairs: np.ndarray, similarities: np.ndarray) -> np.ndarray:
        own, other = self._margins(pairs, similarities)
        if self._linked:
            odds = _LINKS
            chance = self._chance[pairs[:, 0]]
            own = np.minimum(own, _MAX_MARGIN)
            other = self._exclusiveness * np.clip(other, -_MAX_MARGIN, _MAX_MARGIN)
        else:  # an entry may have any number of duplicates, so it is no merit to be the only one
            odds = _DUPLICATES
            chance = self._chance[pairs].mean(axis=1)
            own = np.minimum(own, 0)
            other = np.minimum(other, 0)
        margins = odds.own_margin * own + odds.other_margin * other
        return odds.similarity * similarities + odds.chance * chance + margins + odds.bias + self._prior

    def _refitted(self, pairs: np.ndarray, similarities: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the weights that best separate the likely matches from their rivals."""
        matches, rivals = _contrasts(pairs, similarities, scores, self._size, min(_MAX_CONTRASTS, self._block_size))
        if not len(matches):
            return self._weights
        initial = self._weights
        l2_penalty = _L2_PENALTY * (1 + _ENOUGH_MATCHES / (scores > _LIKELY_MATCH).sum())
        sides = [self._evidence(pairs[side], np.arange(len(initial))) for side in (matches, rivals)]
        sides = [(found * counts, counts) for found, counts in sides]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            totals = [np.maximum(counts @ weights, 1e-6) for _, counts in sides]
            means = [found @ weights / total for (found, _), total in zip(sides, totals, strict=True)]
            gaps = _CONTRAST_SCALE * (means[0] - means[1])
            excess = weights.sum() - 1
            slopes = _CONTRAST_SCALE * expit(-gaps) / len(gaps)
            match, rival = (
                slopes / total @ found - slopes * mean / total @ counts
                for (found, counts), mean, total in zip(sides, means, totals, strict=True)
            )
            penalty = l2_penalty * np.sum((weights - initial) ** 2) + excess**2
            return penalty - log_expit(gaps).mean(), rival - match + 2 * l2_penalty * (weights - initial) + 2 * excess

        return minimize(loss, initial, jac=True, bounds=[(0, None)] * len(initial), options={"maxiter": 20}).x

    def _centred(self, pairs: np.ndarray) -> np.ndarray:
        found, counts = self._evidence(pairs, np.arange(len(self._measures)))
        return np.column_stack([(2 * found - 1) * (counts > 0), np.ones(len(pairs))])

    def _corrections(self, pairs: np.ndarray) -> np.ndarray:
        return np.zeros(len(pairs)) if self._correction is None else self._centred(pairs) @ self._correction

    def _fitted_correction(self, pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Fit a logistic regression to the labels, on top of the current scores. Its prior is standard normal."""
        offsets = self._log_odds(pairs, self._similarities(pairs))
        found = self._centred(pairs)
        signs = 2 * labels - 1

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            margins = signs * (offsets + found @ weights)
            return weights @ weights / 2 - log_expit(margins).sum(), weights - (signs * expit(-margins)) @ found

        return minimize(loss, np.zeros(found.shape[1]), jac=True, method="L-BFGS-B").x


def _measures_of(column: Column) -> tuple[str, ...]:
    """Return the measures for a column. Before fitting, the first has all of the column's weight."""
    if column.mean_length > LONG_FIELD_LENGTH:
        return _LONG_FIELD_MEASURES
    if column.mixes_scripts:
        return ("letters_or_sound", *_MEASURES[1:])
    return _MEASURES if column.is_ascii else (*_MEASURES, "reading")


def _contrasts(
    pairs: np.ndarray, similarities: np.ndarray, scores: np.ndarray, size: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return positions of pairs: each entry's likeliest match, and its nearest candidates that do not match."""
    owners = pairs.T.ravel()
    positions = np.tile(np.arange(len(pairs)), 2)
    match_of = np.full(size, -1)
    is_best = (ranks(owners, scores[positions]) == 0) & (scores[positions] > _LIKELY_MATCH)
    match_of[owners[is_best]] = positions[is_best]
    is_rival = (match_of[owners] >= 0) & (scores[positions] < 1 - _LIKELY_MATCH)
    owners = owners[is_rival]
    positions = positions[is_rival]
    (kept,) = np.nonzero(ranks(owners, similarities[positions]) < _NEGATIVES_PER_MATCH)
    kept = kept[:: len(kept) // limit + 1]
    return match_of[owners[kept]], positions[kept]
