"""Finds the training rows whose input or target is empty, and writes the notes about them."""

from gen.errors import GenError
from gen.tasks.rows import Row, is_blank
from gen.utils.console import counted

_SHOWN_PLACES = 3


class EmptyRows:
    """Collects the empty rows of `data.train` while it is read.

    Args:
        has_text_targets: Whether the task writes free text, so that an empty target is probably a mistake.

    Attributes:
        blank: The place of each row that has no input, by its position. Such a row is not trained on.
    """

    def __init__(self, *, has_text_targets: bool) -> None:
        self.blank = dict[int, str]()
        self._has_text_targets = has_text_targets
        self._blank_fields = dict[str, None]()
        self._empty_targets = list[str]()
        self._count = 0

    def add(self, place: str, row: Row) -> None:
        """Look at the next training row."""
        if row.is_blank():
            self.blank[self._count] = place
            self._blank_fields |= {field: None for field, text in row.input_texts().items() if is_blank(text)}
        elif self._has_text_targets and is_blank(row.target_text()):
            self._empty_targets.append(place)
        self._count += 1

    def notes(self) -> list[str]:
        """Return the notes for the user, or raise an error if every row is blank."""
        if self.blank and len(self.blank) == self._count:
            raise GenError("data.train has nothing to learn from: all its texts are empty. Check data.fields.")
        notes = []
        if self.blank:
            fields = " or ".join(self._blank_fields)
            rows = counted(len(self.blank), f"row[ has|s have] an empty {fields}, and [is|are] left out of training")
            notes.append(f"{rows}: {_first_places(list(self.blank.values()))}.")
        if self._empty_targets:
            rows = counted(len(self._empty_targets), "training row[ has|s have] an empty target")
            remedy = "The model learns to write nothing for such a row. If that is wrong, fill it in or remove it."
            notes.append(f"{rows}: {_first_places(self._empty_targets)}. {remedy}")
        return notes


def _first_places(places: list[str]) -> str:
    """Return the first few places as one phrase.

    >>> _first_places(["row 1", "row 2", "row 3", "row 4", "row 5"])
    'row 1; row 2; row 3; and 2 more'
    """
    others = len(places) - _SHOWN_PLACES
    return "; ".join(places[:_SHOWN_PLACES]) + (f"; and {others:,} more" if others > 0 else "")
