"""Lists the layouts in which other tools store labelled texts."""

from collections.abc import Iterator, Sequence

from gen.io.annotations.classes import CLASS_LAYOUTS, class_label_layout
from gen.io.layouts import Fields, Layout, Wanted


def _keeps_numbers(wanted: Wanted, classes: Sequence[str]) -> bool:
    """Return whether the config, or the run, knows a `ClassLabel` column's classes by their numbers."""
    labels = wanted.source.config.classify.labels.keys()
    return bool(labels) and labels.isdisjoint(classes) and all(label.lstrip("-").isdecimal() for label in labels)


def _may_lack_labels(fields: Fields, wanted: Wanted) -> bool:
    return wanted.gold and "annotation_id" in fields and wanted.source.config.classify.multi_label


def _with_no_choice(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Label Studio's JSON-MIN leaves out the key of a control in which nothing was chosen."""
    yield {wanted.answer: [], **records[0]}


LAYOUTS = (class_label_layout(_keeps_numbers), Layout("", _may_lack_labels, _with_no_choice), *CLASS_LAYOUTS)
