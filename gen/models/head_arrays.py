"""Turns the inputs of a head into the arrays of a batch, and splits the batch's scores again. This needs no torch."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from gen.types import HeadInput

_SCORES_BY_TOKEN = 3  # the number of axes of (rows, tokens, scores)


def head_arrays(inputs: Sequence[HeadInput], padding: int) -> dict[str, np.ndarray]:
    """Return `input_ids`, `attention_mask` and `token_type_ids`, and `spans` if the inputs have any.

    >>> arrays = head_arrays([HeadInput([5, 6, 7], second=2), HeadInput([8])], padding=0)
    >>> arrays["input_ids"].tolist(), arrays["token_type_ids"].astype(int).tolist()
    ([[5, 6, 7], [8, 0, 0]], [[0, 0, 1], [0, 0, 0]])
    """
    lengths = np.array([len(given.ids) for given in inputs])
    positions = np.arange(lengths.max())
    is_token = positions < lengths[:, None]
    ids = np.full(is_token.shape, padding, np.int64)
    ids[is_token] = np.fromiter(chain.from_iterable(given.ids for given in inputs), np.int64)
    seconds = np.array([given.second or len(given.ids) for given in inputs])
    is_second = is_token & (positions >= seconds[:, None])
    arrays = {"input_ids": ids, "attention_mask": is_token, "token_type_ids": is_second}
    if spans := {row: given.spans for row, given in enumerate(inputs) if given.spans is not None}:
        rows = np.repeat(list(spans), list(map(len, spans.values())))
        arrays["spans"] = np.column_stack([rows, np.concatenate(list(spans.values()))])
    return arrays


def scores_by_input(scores: np.ndarray, inputs: Sequence[HeadInput]) -> list[np.ndarray]:
    """Split the scores of a batch. A head gives them for each span, for each token, or for each row."""
    if any(given.spans is not None for given in inputs):
        counts = [0 if given.spans is None else len(given.spans) for given in inputs]
        return np.split(scores, np.cumsum(counts)[:-1])
    if scores.ndim == _SCORES_BY_TOKEN:
        return [row[: len(given.ids)] for row, given in zip(scores, inputs, strict=True)]
    return list(scores)
