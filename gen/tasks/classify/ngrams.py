"""A linear classifier of character n-grams, which trains in seconds. It stores hashes of n-grams, and no text."""

import base64
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from typing import Annotated, Any, Self

import numpy as np
import regex
from pydantic import BaseModel, PlainSerializer, PlainValidator

from retrieval.words import UNSPACED

_CHARACTERS = 2000  # of a text
_HASHES = 2**22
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

    @staticmethod
    def most_rows(labels: int) -> int:
        """Return how many rows it can be trained on within seconds."""
        return min(max(_MOST_CELLS // labels, _FEWEST_ROWS), _MOST_ROWS)

    @classmethod
    def fit(cls, texts: Sequence[str], gold: Sequence[str]) -> Self | None:
        """Train a model, unless the rows have only one label or share no n-gram."""
        from sklearn.svm import LinearSVC

        labels = sorted(set(gold))
        sizes = _ngram_sizes(texts)
        counts = _counts(texts, sizes)
        hashes, frequencies = np.unique(counts.indices, return_counts=True)
        commonest = np.argsort(-frequencies, kind="stable")[: min(_MOST_WEIGHTS // len(labels), _MOST_NGRAMS)]
        kept = np.sort(commonest[frequencies[commonest] > 1])
        if len(labels) < 2 or not len(kept):
            return None
        idf = (np.log((1 + len(texts)) / (1 + frequencies[kept])) + 1).astype(np.float32)
        svm = LinearSVC(random_state=0).fit(_tf_idf(counts, hashes[kept], idf), gold)
        # With two labels, scikit-learn has one column, for the second.
        signs = np.array([-1, 1] if len(labels) == 2 else [1])
        weights = (svm.coef_.T * signs).astype(np.float16)
        biases = (svm.intercept_ * signs).astype(np.float32)
        return cls(labels=labels, sizes=sizes, hashes=hashes[kept], idf=idf, weights=weights, biases=biases)

    def scores(self, texts: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """Return (texts, labels): each text's score for each of these labels. Above 0 speaks for the label."""
        known = _tf_idf(_counts(texts, self.sizes), self.hashes, self.idf) @ self._float_weights + self.biases
        columns = {label: column for column, label in enumerate(self.labels)}
        with_unknown = np.column_stack([known, np.full(len(texts), NOT_THIS_LABEL)])
        return with_unknown[:, [columns.get(label, -1) for label in labels]]

    @cached_property
    def _float_weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)


def _ngram_sizes(texts: Sequence[str]) -> tuple[int, int]:
    """Return shorter n-grams for a script such as Japanese, in which one character says more."""
    unspaced = sum(bool(_UNSPACED.search(text, endpos=_CHARACTERS)) for text in texts)
    return (1, 3) if 2 * unspaced > len(texts) else (2, 5)


def _counts(texts: Sequence[str], sizes: tuple[int, int]) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        analyzer="char_wb", ngram_range=sizes, n_features=_HASHES, alternate_sign=False, norm=None
    )
    return hasher.transform(unicodedata.normalize("NFKC", text[:_CHARACTERS]) for text in texts)


def _tf_idf(counts: Any, hashes: np.ndarray, idf: np.ndarray) -> Any:
    """Return the sparse (texts, n-grams) features of the kept hashes, each row of length 1."""
    from scipy.sparse import csr_matrix
    from sklearn.preprocessing import normalize

    columns = np.searchsorted(hashes, counts.indices).clip(max=len(hashes) - 1)
    values = (1 + np.log(counts.data)) * idf[columns] * (hashes[columns] == counts.indices)
    features = csr_matrix((values.astype(np.float32), columns, counts.indptr.copy()), (counts.shape[0], len(hashes)))
    features.eliminate_zeros()
    return normalize(features)
