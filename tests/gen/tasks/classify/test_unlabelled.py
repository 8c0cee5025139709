"""Rows that nobody has labelled are not read as rows to which no label applies."""

import pandas as pd
import pytest

from gen import GenError
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task
from gen.utils.console import warn_once
from tests import toy

SETS = [row["label"] for row in toy.tagged_rows(150)]
CELLS = [";".join(labels) for labels in SETS]
TAGGED = list(filter(None, CELLS))


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Return the rows' labels and the warnings. A file and Python objects must give the same labels."""
    warnings = []
    monkeypatch.setattr("gen.utils.console.log.warning", warnings.append)
    warn_once.cache_clear()

    def read(rows, *overrides):
        rows = [{"text": "t", **(row if isinstance(row, dict) else {"label": row})} for row in rows]
        path = tmp_path / "rows.csv"
        pd.DataFrame(rows).to_csv(path, index=False)
        reader = RowReader(bare_task("classify", ["classify.multi_label=true", *overrides]))
        labels = [row.label for _, row in reader.file(path)]
        assert labels == [row.label for row in reader.objects(iter(rows), gold=True)]
        return labels, " ".join(warnings)

    return read


@pytest.mark.parametrize("last", [0, 40])
def test_a_few_tags_in_the_unlabelled_end_do_not_make_its_other_rows_examples(read, last):
    with pytest.raises(GenError, match="nobody has labelled them yet"):
        read([*TAGGED, *["", "", "", "", "", "", "", "red"] * 7, *[""] * last])


@pytest.mark.parametrize("empty", ["", " ", None])
@pytest.mark.parametrize("count", [30, 2000])
def test_empty_cells_to_the_end_are_left_out(read, empty, count):
    labels, warning = read([*CELLS, "red", *[empty] * count])
    assert labels == [*SETS, ["red"]]
    assert f"line 153: {count:,} rows are left out as not labelled" in warning


def test_scattered_empty_cells_have_no_label(read):
    assert read([*CELLS, "", "", ""]) == ([*SETS, [], [], []], "")


def test_null_beside_an_empty_list_is_not_labelled(read):
    labels, warning = read([["red"], None, [], None, ["green"]])
    assert labels == [["red"], [], ["green"]]
    assert "2 rows are left out" in warning


def test_label_columns_that_are_all_empty(read):
    rows = [{"a": 1, "b": 0}, {"a": 0, "b": 0}, {"a": None, "b": None}]
    assert read(rows, "classify.label_columns=[a, b]")[0] == [["a"], []]


@pytest.mark.parametrize("cells", [[*TAGGED, *[""] * 100, *TAGGED], [*sorted(TAGGED), *[""] * 100]])
def test_a_stretch_that_may_mean_either_is_refused(read, cells):
    with pytest.raises(GenError, match=r"100 rows from here are empty.*Write \[\]"):
        read(cells)


def test_a_long_stretch_of_empty_lists_is_used_with_a_warning(read):
    labels, warning = read([*TAGGED, *["[]"] * 100])
    assert labels[-100:] == [[]] * 100
    assert "If they are only not labelled yet, remove them" in warning
