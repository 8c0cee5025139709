from datetime import datetime, time

import openpyxl
import pytest
import xlsxwriter

from gen import GenError
from gen.io.flat import rounded
from gen.io.output import write_rows
from gen.io.workbooks import read_workbook
from tests import toy


def read(path):
    return [list(record.fields.values()) for record in toy.records(read_workbook, path)]


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


@pytest.mark.parametrize(
    ("number", "number_format", "text"),
    [(501, "00000", "00501"), (123456, "00000", "123456"), (600001, r"000\-0000", "060-0001"), (1.25, "00", "1.25")],
)
def test_a_code_keeps_the_zeros_of_its_format(tmp_path, number, number_format, text):
    sheet = sheet_of(["name", "zip"], ["Acme", number])
    sheet["B2"].number_format = number_format
    sheet.parent.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [["Acme", text]]


def test_cells_that_pass_through_keep_their_types_and_their_sheet(tmp_path):
    values = ["007", 501, 0.1 + 0.7, datetime(2024, 3, 1), datetime(2024, 3, 1, 9, 30), time(9, 30), True, None]
    sheet = sheet_of(list("abcdefgh"), values)
    sheet.title = "請求"
    sheet["B2"].number_format = "00000"
    sheet["D2"].number_format = "yyyy/m/d"
    sheet.parent.save(tmp_path / "in.xlsx")
    (record,) = toy.records(read_workbook, tmp_path / "in.xlsx")
    write_rows(tmp_path / "out.xlsx", [[{**record.fields, **rounded({"one": 1.0, "third": 1 / 3})}]])
    before, after = (openpyxl.load_workbook(tmp_path / name)["請求"][2] for name in ("in.xlsx", "out.xlsx"))
    shown = [[(cell.value, cell.number_format) for cell in row] for row in (before, after)]
    assert shown[1] == [*shown[0], (1, "0.0000"), (0.3333, "0.0000")]


def test_a_merged_cell_is_in_each_of_its_rows(tmp_path):
    sheet = sheet_of(
        ["Export"], ["question", "context"], ["a", "x"], ["b"], ["c"], ["d", "y"], ["e", "z"], [], ["f", "w"]
    )
    for cells in ("A1:B1", "B3:B5", "A7:A8", "B7:B8"):
        sheet.merge_cells(cells)
    sheet.parent.save(tmp_path / "a.xlsx")
    assert ["".join(row) for row in read(tmp_path / "a.xlsx")] == ["ax", "bx", "cx", "dy", "ez", "fw"]


def test_a_formula_that_was_never_calculated_is_named(tmp_path):
    sheet_of(["a", "b"], ["x", "=A2"]).parent.save(tmp_path / "empty.xlsx")
    for name, value in (("zero", 0), ("stored", "x")):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["a", "b"])
            sheet.write(1, 0, "x")
            sheet.write_formula(1, 1, "=A2", value=value)
    assert read(tmp_path / "stored.xlsx") == [["x", "x"]]
    for name in ("empty", "zero"):
        with pytest.raises(GenError, match="row 2: cell B2 is a formula with no stored value"):
            read(tmp_path / f"{name}.xlsx")
