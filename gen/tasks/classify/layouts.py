"""Lists the layouts in which other tools store labelled texts."""

from collections.abc import Sequence

from gen.io.annotations.classes import CLASS_LAYOUTS, class_label_layout
from gen.io.layouts import Wanted


def _keeps_numbers(wanted: Wanted, classes: Sequence[str]) -> bool:
    """Return whether the config, or the run, knows a `ClassLabel` column's classes by their numbers."""
    labels = wanted.source.config.classify.labels.keys()
    return bool(labels) and labels.isdisjoint(classes) and all(label.lstrip("-").isdecimal() for label in labels)


LAYOUTS = (class_label_layout(_keeps_numbers), *CLASS_LAYOUTS)
