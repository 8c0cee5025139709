import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.errors import GenError
from gen.io.csv_files import read_csv
from tests import toy

CELLS = st.text(st.sampled_from('a7東 ,;\t"\n\u2028\x85'), max_size=6) | st.sampled_from(["NA", "null", "007", "1e5"])


def read(folder, data, expected=()):
    (folder / "rows.csv").write_bytes(data.encode())
    return toy.records(read_csv, folder / "rows.csv", expected=expected)


@given(st.lists(CELLS, max_size=5), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_cells_come_back_however_the_file_was_saved(tmp_path_factory, cells, separator, newline, is_untidy):
    file = io.StringIO()
    rows = [[" id ", "text", ""], ["", "", ""], *(["x", cell, ""] for cell in cells)]
    csv.writer(file, delimiter=separator, lineterminator=newline, quoting=csv.QUOTE_ALL).writerows(rows)
    data = f"\ufeff{newline}{file.getvalue().removesuffix(newline)}" if is_untidy else file.getvalue()
    assert [each.fields for each in read(tmp_path_factory.mktemp("csv"), data)] == [
        {"id": "x", "text": c} for c in cells
    ]


def test_a_long_cell_is_whole_and_later_rows_know_their_line(tmp_path):
    long = "a" * 200_000 + "\nb"
    first, second = read(tmp_path, f'text,\n"{long}",\nc,d\n')
    assert first.fields == {"text": long}
    assert (second.place.endswith("line 4"), second.fields) == (True, {"text": "c", "column 2": "d"})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a,b\n1,2,3\n", "line 2: 3 cells"),
        ("a,b\n1\n", "line 2: 1 cell,"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3: not valid CSV"),
        ("a,a\n1,2\n", "'a' twice"),
    ],
)
def test_a_broken_file_is_refused_at_its_line(tmp_path, data, message):
    with pytest.raises(GenError, match=message):
        read(tmp_path, data)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("Export, of May\n\n SOURCE ;id\na, b;1\n", ["source"]),
        ("sep=;\nsource;id\na, b;1\n", []),
        ("Export\t\nsource\tid\na, b\t1\n", []),
        ('Source,Reuters\nｓｏｕｒｃｅ,ID\n"a, b",1\n', ["source", "id"]),
    ],
)
def test_the_header_is_found_under_a_title(tmp_path, data, expected):
    assert [record.fields for record in read(tmp_path, data, expected)] == [{"source": "a, b", "id": "1"}]


def test_a_single_column_keeps_its_commas(tmp_path):
    assert [each.fields for each in read(tmp_path, "source\na, b\nc\n", ["source"])] == [
        {"source": "a, b"},
        {"source": "c"},
    ]
