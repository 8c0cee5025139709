"""Trains boosted trees with scikit-learn and stores them as plain numbers, so that a run needs no pickle."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from gen.metrics.calibration import platt_scaling

FOLDS = 3
_MAX_TREES = 250
_PAIRS_PER_TREE = 4
_UNKNOWN = -1  # below every measure, so one split tells it apart


class Tree(BaseModel):
    """Holds one regression tree. Each list has an item for each node, and a leaf is its own child."""

    measure: list[int]
    threshold: list[float]
    below: list[int]
    above: list[int]
    value: list[float]
    depth: int

    @classmethod
    def of(cls, tree: Any, scale: float) -> Self:
        """Convert the `tree_` of a scikit-learn estimator."""
        is_leaf = tree.children_left < 0
        nodes = np.arange(tree.node_count)
        below, above = (
            np.where(is_leaf, nodes, children).tolist() for children in (tree.children_left, tree.children_right)
        )
        values = np.where(is_leaf, scale * tree.value[:, 0, 0], 0).round(6).tolist()
        measures = tree.feature.clip(0).tolist()
        thresholds = tree.threshold.tolist()
        return cls(measure=measures, threshold=thresholds, below=below, above=above, value=values, depth=tree.max_depth)

    def values(self, found: np.ndarray) -> np.ndarray:
        """Return the leaf value for each row of evidence."""
        measure, threshold, below, above, value = self._arrays
        rows = np.arange(len(found))
        nodes = np.zeros(len(found), int)
        for _ in range(self.depth):
            nodes = np.where(found[rows, measure[nodes]] <= threshold[nodes], below[nodes], above[nodes])
        return value[nodes]

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        return list(map(np.array, (self.measure, self.threshold, self.below, self.above, self.value)))


class Forest(BaseModel):
    """Holds boosted trees, whose values add up to the log-odds of a match."""

    bias: float
    trees: list[Tree]

    @classmethod
    def fit(cls, found: np.ndarray, labels: Sequence[bool], seed: int, *, calibrate: bool) -> Self:
        """Train the trees. `calibrate` corrects their overconfidence by Platt scaling on out-of-fold scores."""
        from sklearn.model_selection import StratifiedKFold, cross_val_predict

        found = np.nan_to_num(found, nan=_UNKNOWN)
        model = boosted_trees(len(found), seed)
        scale = 1.0
        bias = 0.0
        if calibrate:
            folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
            log_odds = cross_val_predict(model, found, labels, cv=folds, method="decision_function")
            scale, bias = platt_scaling(log_odds, labels)
        trees = [
            Tree.of(estimator.tree_, scale * model.learning_rate)
            for (estimator,) in model.fit(found, labels).estimators_
        ]
        start = scale * model.decision_function(found[:1])[0] - sum(tree.values(found[:1])[0] for tree in trees)
        return cls(bias=bias + start, trees=trees)

    @cached_property
    def used_measures(self) -> list[int]:
        """The columns of the evidence that some tree reads. The others have no effect on a probability."""
        return sorted({measure for tree in self.trees for measure in tree.measure})

    def probabilities(self, found: np.ndarray) -> np.ndarray:
        """Return the probability of a match for each row of evidence."""
        found = np.nan_to_num(found, nan=_UNKNOWN)
        return expit(self.bias + sum(tree.values(found) for tree in self.trees))


def boosted_trees(pairs: int, seed: int) -> Any:
    """Return an untrained classifier whose size suits the number of pairs."""
    from sklearn.ensemble import GradientBoostingClassifier

    size = {"n_estimators": min(pairs // _PAIRS_PER_TREE, _MAX_TREES), "max_depth": 4, "min_samples_leaf": 5}
    return GradientBoostingClassifier(**size, learning_rate=0.06, subsample=0.7, max_features="sqrt", random_state=seed)
