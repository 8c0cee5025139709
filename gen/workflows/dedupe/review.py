"""Finds the pairs that the table alone cannot decide, and says why."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gen.linkage.blocking import pair_keys, ranks
from gen.linkage.unsupervised import AMBIGUOUS, NO_CONFLICT
from gen.utils.console import counted, log
from gen.workflows.dedupe.scoring import ScoredPairs
from gen.workflows.dedupe.table import Tables

_NEAR_MISS_ODDS = 1 / 3  # a pair with this fraction of the odds that a match needs is worth a look
_REFUSED_JOIN = -100  # beside the values of `Scores.deciding`
_LOGGED_REASONS = 5
_EXAMPLE_LENGTH = 40  # characters of a value in the log


class Reason(NamedTuple):
    """Says why some pairs need review, and what the user can do about them."""

    text: str
    remedy: str
    field: str | None = None  # the field that decided


class Review:
    """Holds the pairs that were not merged but may be duplicates.

    Args:
        tables: The tables of the job.
        scored: Its pairs.
        field_names: The names of the fields that `scored` refers to by index.
        groups: With one table, the cluster of each entry. With two, whether each entry of the first has a link.
    """

    def __init__(self, tables: Tables, scored: ScoredPairs, field_names: Sequence[str], groups: np.ndarray) -> None:
        self._tables = tables
        self._scored = scored
        self._field_names = field_names
        is_open = _open_pairs(scored, groups, tables.links)
        is_near_miss = scored.scores > scored.threshold_at(_NEAR_MISS_ODDS)
        is_doubtful = ~scored.is_clear & (is_near_miss | (scored.by_similarity > scored.threshold))
        if tables.links:
            is_doubtful &= ~scored.is_match  # such a pair lost its row to a better one, under --one-to-one
        self.positions = self._closest_of_each(is_open & is_doubtful)
        is_refused = is_open & scored.is_clear & (scored.by_similarity > scored.threshold)
        self.refused = self._closest_of_each(is_refused)
        self._position_of: dict[int, int] = {}
        for position in self.positions[::-1].tolist():
            self._position_of.update(dict.fromkeys(scored.pairs[position].tolist(), position))

    def _closest_of_each(self, among: np.ndarray) -> np.ndarray:
        """Return the position of each entry's closest pair among some, with the likeliest matches first."""
        scored = self._scored
        positions = np.flatnonzero(among)
        sides = 1 if self._tables.links else 2
        closeness = scored.scores[positions] + scored.by_similarity[positions]
        rank = ranks(scored.pairs[positions].T[:sides].ravel(), np.tile(closeness, sides)).reshape(sides, -1)
        is_closest = rank.min(axis=0) == 0
        return np.asarray(positions[is_closest][np.argsort(-closeness[is_closest], kind="stable")])

    def reason_of_entry(self, entry: int | None) -> Reason | None:
        """Return why an entry needs review, or None if it does not."""
        position = None if entry is None else self._position_of.get(entry)
        return None if position is None else self.reason(position)

    def reason(self, position: int) -> Reason:
        """Return why the pair at a position of the scored pairs was not merged."""
        scored = self._scored
        deciding = _REFUSED_JOIN if scored.is_match[position] else int(scored.deciding[position])
        if deciding >= 0 and scored.by_similarity[position] > scored.threshold:
            name = self._field_names[deciding]
            return Reason(f"{name} differs", self._remedy(name), name)
        if deciding >= 0:
            deciding = NO_CONFLICT
        return Reason(_REASONS.get(deciding, "too little to compare"), _LABEL_THEM)

    def _remedy(self, name: str) -> str:
        """Return the advice for conflicts in a field. It warns against ignoring a name, which is seldom right."""
        field = self._tables.fields.get(name)
        if field is None or len(self._field_names) == 1:
            return _LABEL_THEM
        option = shlex.quote(name)
        if field.profile.is_name:
            return (
                f"{_LABEL_THEM} If such rows never match, add --differ {option}. "
                f"With --may-differ {option}, any rows that share the other fields would match."
            )
        same = "do match" if self._tables.links else "are duplicates"
        never = "never do" if self._tables.links else "never are"
        return f"If such rows {same}, add --may-differ {option}. If they {never}, add --differ {option}."

    def by_reason(self, positions: np.ndarray) -> dict[Reason, list[int]]:
        """Group the positions of some pairs by their reasons, with the most frequent reason first."""
        groups: dict[Reason, list[int]] = {}
        for position in positions.tolist():
            groups.setdefault(self.reason(position), []).append(position)
        return dict(sorted(groups.items(), key=lambda item: -len(item[1])))

    def log(self) -> None:
        """Say how many rows need review and how many pairs were refused, with the fields that decided."""
        rows = sum(len(self._tables.table.rows_of.get(entry, ())) for entry in self._position_of)
        if rows:
            missed = "a match that was not linked" if self._tables.links else "a duplicate that was not merged"
            lines = [counted(rows, f"row[|s] may have {missed}, and [is|are] marked needs_review.")]
            for reason, positions in list(self.by_reason(self.positions).items())[:_LOGGED_REASONS]:
                example = self._example(reason, positions[0])
                lines.append(f"{counted(len(positions), 'pair[|s]')}: {reason.text}{example}. {reason.remedy}")
            log.warning("\n  ".join(lines))
        fields = Counter(reason.field for reason in map(self.reason, self.refused.tolist()) if reason.field)
        if fields:
            names = ", ".join(f"{name} ({count:,})" for name, count in fields.most_common(_LOGGED_REASONS))
            log.info(
                f"{counted(fields.total(), 'similar pair[|s] [is|are]')} kept apart by a clear conflict in {names}. "
                "--may-differ FIELD overrules that."
            )

    def _example(self, reason: Reason, position: int) -> str:
        if not reason.field:
            return ""
        records = [self._tables.records[entry] for entry in self._scored.pairs[position]]
        first, second = (record.get(reason.field, "")[:_EXAMPLE_LENGTH] for record in records)
        return f", as in {first!r} and {second!r}"


_LABEL_THEM = "Write them out with --pairs, label them, and give the file with --labels."
_REASONS = {
    NO_CONFLICT: "the score is just under the threshold",
    AMBIGUOUS: "fits two different rows equally well",
    _REFUSED_JOIN: "matches only a part of a cluster",
}


def _open_pairs(scored: ScoredPairs, groups: np.ndarray, links: bool) -> np.ndarray:
    """Return which pairs were not merged, and are not settled by a label or by `--differ`."""
    if links:
        return np.asarray(~groups[scored.pairs[:, 0]] & ~scored.is_certain)
    clusters = np.sort(groups[scored.pairs], axis=1)
    keys = pair_keys(clusters)
    return np.asarray((clusters[:, 0] != clusters[:, 1]) & ~np.isin(keys, keys[scored.is_certain]))
