"""What every baseline is given, and the baselines that fine-tune nothing.

A baseline is a function from a `Problem` to a function that predicts. Its predictions have the form that
`gen generate` writes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

import numpy as np
import torch
from internals import Row, has_bf16, primary_language, split_words
from rapidfuzz import fuzz
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC
from transformers import AutoModel, AutoTokenizer

import retrieval

Predict = Callable[[Sequence[Row]], list[Any]]
Entry = str | dict[str, str]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PREDICTION_BATCH_SIZES = {"cpu": 32, "cuda": 256}
MAX_TOKENS = 256
_UNSPACED_LANGUAGES = ("ja", "zh", "th")


@dataclass(frozen=True)
class Problem:
    """The rows and the settings that a baseline learns with. It never holds the test rows."""

    train: Sequence[Row]
    dev: Sequence[Row] = ()
    language: str = "en"
    model: str = ""
    minutes: float = 10
    learning_rate: float = 1e-4
    seed: int = 0
    layers: int | None = None  # of the encoder, if not all are kept
    metric: str = ""  # that the predictions will be scored by

    @property
    def sizes(self) -> dict[str, Any]:
        """The arguments with which `from_pretrained` keeps only those layers."""
        return {"num_hidden_layers": self.layers} if self.layers else {}

    def train_and_dev(self) -> tuple[Sequence[Row], Sequence[Row]]:
        """Return rows to train on and rows to tune on. Without dev rows, a tenth is held out."""
        if self.dev:
            return self.train, self.dev
        shuffled = Random(self.seed).sample(self.train, len(self.train))
        count = max(len(shuffled) // 10, 1)
        return shuffled[count:], shuffled[:count]


def batches_by_length(lengths: Sequence[int], size: int | None = None) -> Iterator[list[int]]:
    """Yield the indexes of inputs in batches of similar length, which need little padding."""
    size = size or PREDICTION_BATCH_SIZES[DEVICE]
    order = sorted(range(len(lengths)), key=lambda index: lengths[index])
    for start in range(0, len(order), size):
        yield order[start : start + size]


def for_prediction(model: Any) -> Any:
    """Put a model on the device, in bf16 where gen would use that too."""
    return model.to(DEVICE, torch.bfloat16 if has_bf16(DEVICE) else torch.float32).eval()


@torch.inference_mode()
def map_batches(function: Callable[[Any], Any], tokenizer: Any, examples: Sequence[Any]) -> list[Any]:
    """Apply a function to padded batches of tokenized examples, and return its result for each example in order."""
    results: list[Any] = [None] * len(examples)
    for indexes in batches_by_length([len(example["input_ids"]) for example in examples]):
        batch = tokenizer.pad([examples[index] for index in indexes], return_tensors="pt")
        for index, result in zip(indexes, function(batch.to(DEVICE)), strict=True):
            results[index] = result
    return results


def ngram_svm(problem: Problem) -> Predict:
    """Train a linear SVM on the TF-IDF of character n-grams and, in languages with spaces, of words too."""
    if primary_language(problem.language) in _UNSPACED_LANGUAGES:
        features = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
    else:
        features = make_union(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
            TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True),
        )
    features.fit(list(map(_whole_text, problem.train)))
    return _linear(
        LinearSVC(random_state=problem.seed), lambda rows: features.transform(list(map(_whole_text, rows))), problem
    )


def _whole_text(row: Row) -> str:
    return " ".join(row.input_texts().values())


def _linear(model: Any, features: Callable[[Sequence[Row]], Any], problem: Problem) -> Predict:
    """Train a linear classifier. With several labels for a text, train one for each label against the rest."""
    if not isinstance(problem.train[0].label, list):
        model.fit(features(problem.train), [row.label for row in problem.train])
        return lambda rows: [{"label": str(label)} for label in model.predict(features(rows))]
    train, dev = problem.train_and_dev()
    binarizer = MultiLabelBinarizer()
    models = OneVsRestClassifier(model).fit(features(train), binarizer.fit_transform([row.label for row in train]))
    scores = models.decision_function(features(dev))
    gold = binarizer.transform([row.label for row in dev])
    # Macro F1 gains from a threshold for each label, and micro F1 from one for all.
    thresholds = np.full(gold.shape[1], best_threshold(scores.ravel(), gold.ravel()))
    for label in np.flatnonzero(gold.any(axis=0)) if problem.metric == "macro_f1" else ():
        thresholds[label] = best_threshold(scores[:, label], gold[:, label])

    def predict(rows: Sequence[Row]) -> list[Any]:
        chosen = models.decision_function(features(rows)) >= thresholds
        return [{"labels": list(labels)} for labels in binarizer.inverse_transform(chosen)]

    return predict


def best_threshold(scores: np.ndarray, labels: Any) -> float:
    """Return the threshold with the best F1. It is halfway to the best score that it rejects."""
    precision, recall, thresholds = precision_recall_curve(labels, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    best = int(f1[:-1].argmax())
    return float(thresholds[best] + thresholds[max(best - 1, 0)]) / 2


def frozen_encoder(problem: Problem) -> Predict:
    """Train a logistic regression on the normalised mean states of a sentence encoder."""
    tokenizer = AutoTokenizer.from_pretrained(problem.model)
    encoder = for_prediction(AutoModel.from_pretrained(problem.model))

    def mean_states(batch: Any) -> np.ndarray:
        states = encoder(**batch).last_hidden_state.float()
        sums = (states * batch["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(sums).cpu().numpy()

    def embed(rows: Sequence[Row]) -> np.ndarray:
        examples = [tokenizer(_whole_text(row), truncation=True, max_length=MAX_TOKENS) for row in rows]
        return np.stack(map_batches(mean_states, tokenizer, examples))

    # Vectors of length 1 need much less regularisation than the default.
    return _linear(LogisticRegression(C=100, max_iter=1000), embed, problem)


def entry_text(entry: Entry) -> str:
    """Return one side of a pair as a text."""
    return entry if isinstance(entry, str) else " ; ".join(entry.values())


def with_tuned_threshold(score: Callable[[Sequence[Row]], np.ndarray], dev: Sequence[Row]) -> Predict:
    """Turn the scores of pairs into decisions, at the threshold that has the best F1 on the dev rows."""
    labels = [row.label for row in dev]
    threshold = best_threshold(score(dev), labels) if any(labels) else 0.5
    return lambda rows: [{"match": bool(value >= threshold)} for value in score(rows)]


def boosted_trees(problem: Problem) -> Predict:
    """Train boosted trees on the string similarities of each field and of the whole entries."""
    train, dev = problem.train_and_dev()
    entries = [entry for row in train for entry in (row.left, row.right)]
    fields = sorted({name for entry in entries if isinstance(entry, dict) for name in entry})
    # Terms are hashed, so that a model number which no training row has still counts.
    vectorizers = [
        make_pipeline(HashingVectorizer(alternate_sign=False, norm=None, **terms), TfidfTransformer(sublinear_tf=True))
        for terms in ({"analyzer": "char_wb", "ngram_range": (2, 4)}, {"token_pattern": r"\S+"})
    ]
    for vectorizer in vectorizers:
        vectorizer.fit(list(map(entry_text, entries)))

    def features(rows: Sequence[Row]) -> np.ndarray:
        columns = []
        for field in (None, *fields):
            left = [_field_text(row.left, field) for row in rows]
            right = [_field_text(row.right, field) for row in rows]
            columns.append(np.array(list(map(_similarities, left, right))))
            for vectorizer in vectorizers:
                columns.append(np.asarray(vectorizer.transform(left).multiply(vectorizer.transform(right)).sum(axis=1)))
        return np.hstack(columns)

    trees = HistGradientBoostingClassifier(learning_rate=0.05, max_iter=200, random_state=problem.seed)
    trees.fit(features(train), [row.label for row in train])
    return with_tuned_threshold(lambda rows: trees.predict_proba(features(rows))[:, 1], dev)


def _field_text(entry: Entry, field: str | None) -> str:
    if field is None:
        return entry_text(entry).lower()
    return entry.get(field, "").lower() if isinstance(entry, dict) else ""


def _similarities(left: str, right: str) -> list[float]:
    """Compare the characters, the words and the numbers of two texts. What cannot be compared is -1."""
    scorers = (fuzz.ratio, fuzz.partial_ratio, fuzz.token_set_ratio, fuzz.token_sort_ratio)
    values = [scorer(left, right) if left and right else -1 for scorer in scorers]
    for pattern in (r"\w+", r"\d+(?:\.\d+)?"):
        first = set(re.findall(pattern, left))
        second = set(re.findall(pattern, right))
        values.append(len(first & second) / len(first | second) if first and second else -1)
        values.extend(sorted([len(first - second), len(second - first)]))
    amounts = [float(text) for text in (left, right) if re.fullmatch(r"\d+(\.\d+)?", text)]
    values.append(min(amounts) / max(amounts) if len(amounts) == 2 and max(amounts) else -1)
    return values


def lead_words(problem: Problem) -> Predict:
    """Predict the start of the source, with as many words as the average training target has."""
    count = max(round(fmean(len(split_words(row.target, problem.language)) for row in problem.train)), 1)

    def lead(source: str) -> str:
        words = split_words(source, problem.language)[:count]
        return source[: words[-1].end] if words else ""

    return lambda rows: [lead(row.source) for row in rows]


def nearest_neighbour(problem: Problem) -> Predict:
    """Predict the target of the training row whose source is nearest by BM25."""
    index = retrieval.Index.build([row.source for row in problem.train], language=problem.language)

    def predict(rows: Sequence[Row]) -> list[str]:
        found = index.search([row.source for row in rows], k=1)
        return [problem.train[hits[0].row].target if hits else "" for hits in found]

    return predict
