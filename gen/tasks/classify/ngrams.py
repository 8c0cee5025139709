"""A linear classifier of character n-grams, which trains in seconds. It stores hashes of n-grams, and no text."""

import base64
import zlib
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import regex
from pydantic import BaseModel, PlainSerializer, PlainValidator
from scipy.sparse import csr_matrix

from gen.tasks.classify.familiarity import UsualRange, usual_range
from gen.tasks.classify.features import Counts, pair_features, text_features
from retrieval.words import UNSPACED

_FEWEST_CHARACTERS = 2000  # that are read of a text
_MOST_CHARACTERS = 50_000
_TRAINING_CHARACTERS = 20_000_000  # in all rows. Beyond this, long texts are truncated for training
_ROWS_AT_FULL_COST = 4000  # with more rows, a multi-label SVM gets a lower cost C
_LEAST_COST = 0.2
_MULTI_LABEL_TOLERANCE = 0.1  # liblinear's own default. Each label has its own SVM, so a lower one would be slow
_MOST_WEIGHTS = 3_000_000
_MOST_NGRAMS = 100_000
_MOST_CELLS = 2_000_000  # rows times labels, with which the training time grows
_FEWEST_ROWS = 5000  # that are used whatever the number of labels
_MOST_ROWS = 50_000
_UNSPACED = regex.compile(UNSPACED, regex.V1)
NOT_THIS_LABEL = -1.0  # the score at the SVM's margin


def _packed(array: np.ndarray) -> str:
    np.save(file := BytesIO(), array, allow_pickle=False)
    return base64.b64encode(zlib.compress(file.getvalue(), 1)).decode()


def _unpacked(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    try:
        return np.asarray(np.load(BytesIO(zlib.decompress(base64.b64decode(value))), allow_pickle=False))
    except (zlib.error, EOFError) as error:
        raise ValueError("an array is damaged") from error


Array = Annotated[np.ndarray, PlainValidator(_unpacked), PlainSerializer(_packed)]


Features = Literal["ngrams", "word_pairs", "two_texts"]


class NgramScores(NamedTuple):
    """What an n-gram model says about some texts."""

    scores: np.ndarray  # (texts, labels). Above 0 speaks for the label
    coverage: np.ndarray  # (texts): the fraction of each text's features that the model knows


class NgramModel(BaseModel):
    """A support vector machine on the TF-IDF of character n-grams.

    Example:
        >>> model = NgramModel.fit(["card lost", "lost my card", "the fee", "what fee"], ["card", "card", "fee", "fee"])
        >>> model.scores(["a fee"], ["card", "fee"]).argmax().item()
        1
    """

    labels: list[str]
    sizes: tuple[int, int]  # of the shortest and the longest n-gram
    hashes: Array  # (n-grams), sorted
    idf: Array  # (n-grams)
    weights: Array  # (n-grams, labels)
    biases: Array  # (labels)
    features: Features = "ngrams"
    characters: int = _FEWEST_CHARACTERS  # that are read of a text
    usual_coverage: UsualRange | None = None

    @staticmethod
    def most_rows(labels: int) -> int:
        """Return how many rows it can be trained on within seconds."""
        return min(max(_MOST_CELLS // labels, _FEWEST_ROWS), _MOST_ROWS)

    @classmethod
    def fit(cls, texts: Sequence[str], gold: Sequence[str], pairs: Sequence[str] | None = None) -> Self | None:
        """Train a model of one label for each text, unless the rows have only one label or share no n-gram.

        `pairs` has the second text of each row, if the rows have one.
        """
        from sklearn.svm import LinearSVC

        labels = sorted(set(gold))
        if len(labels) < 2:
            return None
        rows, settings = _training_rows(texts, pairs, "two_texts" if pairs else "ngrams", len(labels))
        if not rows.nnz:
            return None
        svm = LinearSVC(random_state=0).fit(rows, gold)
        # With two labels, scikit-learn has one column, for the second.
        signs = np.array([-1, 1] if len(labels) == 2 else [1])
        weights = (svm.coef_.T * signs).astype(np.float16)
        return cls(labels=labels, weights=weights, biases=(svm.intercept_ * signs).astype(np.float32), **settings)

    @classmethod
    def fit_multi_label(
        cls, texts: Sequence[str], labels: Sequence[str], gold: np.ndarray, pairs: Sequence[str] | None = None
    ) -> Self | None:
        """Train one SVM for each label, unless the rows share no n-gram. `gold` is (texts, labels), of booleans.

        Each feature is scaled by how much it says about the label (Wang and Manning, 2012).
        """
        from sklearn.svm import LinearSVC

        rows, settings = _training_rows(texts, pairs, "two_texts" if pairs else "word_pairs", len(labels))
        if not rows.nnz:
            return None
        scales = _log_count_ratios(rows, gold)
        cost = min(max(_ROWS_AT_FULL_COST / len(texts), _LEAST_COST), 1)
        weights = np.zeros(scales.shape, np.float16)
        biases = np.where(gold.any(axis=0), -NOT_THIS_LABEL, NOT_THIS_LABEL).astype(np.float32)
        for label in np.flatnonzero(gold.any(axis=0) & ~gold.all(axis=0)):
            scaled = csr_matrix((rows.data * scales[rows.indices, label], rows.indices, rows.indptr), rows.shape)
            svm = LinearSVC(C=cost, tol=_MULTI_LABEL_TOLERANCE, dual=True, random_state=0).fit(scaled, gold[:, label])
            weights[:, label] = svm.coef_[0] * scales[:, label]
            biases[label] = svm.intercept_[0]
        return cls(labels=list(labels), weights=weights, biases=biases, **settings)

    def scores(self, texts: Sequence[str], labels: Sequence[str], pairs: Sequence[str] | None = None) -> np.ndarray:
        """Return (texts, labels): each text's score for each of these labels. Above 0 speaks for the label."""
        return self.read(texts, labels, pairs).scores

    def read(self, texts: Sequence[str], labels: Sequence[str], pairs: Sequence[str] | None = None) -> NgramScores:
        """Return those scores, and how much of each text the model knows."""
        counts = _counts(texts, pairs, self.features, self.sizes, self.characters)
        rows = _tf_idf(counts, self.hashes, self.idf)
        known = rows @ self._float_weights + self.biases
        columns = {label: column for column, label in enumerate(self.labels)}
        with_unknown = np.column_stack([known, np.full(len(texts), NOT_THIS_LABEL)])
        coverage = np.diff(rows.indptr) / np.diff(counts.indptr).clip(min=1)
        return NgramScores(with_unknown[:, [columns.get(label, -1) for label in labels]], coverage)

    @cached_property
    def _float_weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)


def _training_rows(
    texts: Sequence[str], pairs: Sequence[str] | None, features: Features, labels: int
) -> tuple[Any, dict[str, Any]]:
    """Choose the features to keep. Return the rows' TF-IDF, and the model's fields that describe the features."""
    sizes = _ngram_sizes(texts)
    characters = min(max(_TRAINING_CHARACTERS // max(len(texts), 1), _FEWEST_CHARACTERS), _MOST_CHARACTERS)
    counts = _counts(texts, pairs, features, sizes, characters)
    hashes, frequencies = np.unique(counts.indices, return_counts=True)
    commonest = np.argsort(-frequencies, kind="stable")[: min(_MOST_WEIGHTS // labels, _MOST_NGRAMS)]
    kept = np.sort(commonest[frequencies[commonest] > 1])
    if not len(kept):
        return csr_matrix((len(texts), 0)), {}
    idf = (np.log((1 + len(texts)) / (1 + frequencies[kept])) + 1).astype(np.float32)
    rows = _tf_idf(counts, hashes[kept], idf)
    # Without the row itself, the model would know only the features that two other rows have.
    coverage = rows.sign() @ (frequencies[kept] > 2) / np.diff(counts.indptr).clip(min=1)
    settings = {"sizes": sizes, "hashes": hashes[kept], "idf": idf, "features": features}
    return rows, settings | {"characters": _MOST_CHARACTERS, "usual_coverage": usual_range(coverage)}


def _log_count_ratios(rows: Any, gold: np.ndarray) -> np.ndarray:
    """Return (features, labels): how far each feature is from being as frequent with the label as without it."""
    has_feature = rows.sign().T
    with_label = has_feature @ gold.astype(float) + 1
    without_label = has_feature @ (~gold).astype(float) + 1
    return np.asarray(np.abs(np.log(with_label / with_label.sum(axis=0) / without_label * without_label.sum(axis=0))))


def _ngram_sizes(texts: Sequence[str]) -> tuple[int, int]:
    """Return shorter n-grams for a script such as Japanese, in which one character says more."""
    unspaced = sum(bool(_UNSPACED.search(text, endpos=_FEWEST_CHARACTERS)) for text in texts)
    return (1, 3) if 2 * unspaced > len(texts) else (2, 5)


def _counts(
    texts: Sequence[str], pairs: Sequence[str] | None, features: Features, sizes: tuple[int, int], characters: int
) -> Counts:
    starts = [text[:characters] for text in texts]
    if features == "two_texts":
        return pair_features(starts, [text[:characters] for text in pairs or [""] * len(texts)], sizes)
    return text_features(starts, sizes, word_pairs=features == "word_pairs")


def _tf_idf(counts: Counts, hashes: np.ndarray, idf: np.ndarray) -> Any:
    """Return the sparse (texts, n-grams) features of the kept hashes, each row of length 1."""
    columns = np.searchsorted(hashes, counts.indices).clip(max=len(hashes) - 1)
    values = (1 + np.log(counts.data)) * idf[columns] * (hashes[columns] == counts.indices)
    rows = csr_matrix((values.astype(np.float32), columns, counts.indptr.copy()), (counts.shape[0], len(hashes)))
    rows.eliminate_zeros()
    row_of_value = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    rows.data /= np.sqrt(np.bincount(row_of_value, rows.data**2))[row_of_value]
    return rows
