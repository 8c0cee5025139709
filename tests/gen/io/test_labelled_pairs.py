"""A file in which a user has labelled pairs is never replaced."""

from pathlib import Path

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

import gen
from gen.io.output import write_rows
from gen.workflows.dedupe.job import Dedupe
from tests import toy

TABLE = toy.people(30)[0]
NAMES = ["p.xlsx", "p.csv", "p.tsv", "p.jsonl", "p.csv.gz", "p.parquet"]


@pytest.fixture
def dedupe(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_jsonl(Path("in.jsonl"), TABLE)
    return lambda *more: cli("dedupe", "--input=in.jsonl", "--output=-", "--overwrite", *more)


def pairs(**last_row):
    rows = [{"left": "高橋", "right": "髙橋", "label": None, "left_row": row, "right_row": row + 1} for row in range(9)]
    return [*rows[:-1], rows[-1] | last_row]


def assert_kept(dedupe, option, name):
    before = Path(name).read_bytes()
    assert "is never replaced" in dedupe(option, name).error
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("option", ["--pairs", "--output", "--report"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("cell", [{"label": 0}, {"label": "○"}, {"判定": "maybe?"}], ids=["zero", "odd", "own column"])
def test_one_label_keeps_the_file(dedupe, option, name, cell):
    write_rows(Path(name), [pairs(**cell)])
    assert_kept(dedupe, option, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_pairs_that_nobody_labelled_are_replaced(dedupe, name):
    assert dedupe("--pairs", name, "--pair-count=2").status == 0
    before = Path(name).read_bytes()
    assert dedupe("--pairs", name, "--pair-count=5").status == 0
    assert Path(name).read_bytes() != before


@pytest.mark.parametrize("option", ["--pairs", "--output"])
@pytest.mark.parametrize(("encoding", "separator"), [("cp932", ","), ("utf-16", "\t"), ("utf-8-sig", ";")])
def test_labels_are_found_however_a_spreadsheet_saved_them(dedupe, option, encoding, separator):
    text = "left,right, Label,left_row,right_row\r\n高橋,髙橋,,0,1\r\n高田,高橋,×,2,0\r\n"
    Path("p.csv").write_bytes(text.replace(",", separator).encode(encoding))
    assert_kept(dedupe, option, "p.csv")


def test_a_damaged_first_row_hides_no_later_label(dedupe):
    Path("p.csv").write_text("left,right,label,left_row,right_row\na\0,b,,0,1\nc,d,1,2,3\n")
    assert_kept(dedupe, "--output", "p.csv")


@pytest.mark.parametrize("option", ["--pairs", "--output"])
@pytest.mark.parametrize("label", [1, "=A2=B2"])
def test_labels_on_a_copy_of_the_sheet_keep_the_workbook(dedupe, option, label):
    write_rows(Path("p.xlsx"), [pairs()])
    book = openpyxl.load_workbook("p.xlsx")
    book.copy_worksheet(book.active)["C2"] = label
    book.save("p.xlsx")
    assert_kept(dedupe, option, "p.xlsx")


@pytest.mark.parametrize("name", NAMES)
def test_pairs_replace_no_file_that_cannot_be_read_or_holds_something_else(dedupe, name):
    Path(name).write_bytes(b"\xd0\xcf\x11\xe0 a password protects this")
    assert_kept(dedupe, "--pairs", name)
    write_rows(Path(name), [[{"a": "x", "b": "y", "same?": "yes"}]])
    assert_kept(dedupe, "--pairs", name)


def test_labels_that_are_saved_while_the_job_runs_are_kept(dedupe, monkeypatch):
    solve = Dedupe.solve

    def solve_while_the_user_saves(*arguments):
        write_rows(Path("p.jsonl"), [pairs(label=1)])
        return solve(*arguments)

    monkeypatch.setattr(Dedupe, "solve", solve_while_the_user_saves)
    with pytest.raises(gen.GenError, match="has labels in it"):
        gen.dedupe(TABLE, pairs="p.jsonl", overwrite=True)
    assert toy.read_jsonl(Path("p.jsonl")) == pairs(label=1)


def test_other_commands_keep_labels_too_but_replace_their_own_copy_of_them(cli, dedupe, run_of):
    toy.write_jsonl(Path("p.jsonl"), pairs(label=1))
    toy.write_jsonl(Path("copy.jsonl"), pairs(label=1))
    generate = ["generate", "--run", run_of("match")[0], "--input=copy.jsonl", "--overwrite", "--output"]
    assert "has labels in it" in cli(*generate, "p.jsonl").error
    assert [cli(*generate, "scored.csv").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("option", ["--pairs", "--output"])
@pytest.mark.parametrize("addition", ["sheet", "comment", "colour", "title"])
def test_notes_keep_a_workbook_that_has_no_labels_yet(dedupe, option, addition):
    write_rows(Path("p.xlsx"), [pairs()])
    book = openpyxl.load_workbook("p.xlsx")
    if addition == "sheet":
        book.create_sheet("notes")["A1"] = "ask Sato"
    elif addition == "comment":
        book.active["A2"].comment = Comment("ask Sato", "me")
    elif addition == "colour":
        book.active["C2"].fill = PatternFill("solid", start_color="FFFF00")
    else:
        book.active.insert_rows(1)
        book.active["A1"] = "ask Sato"
    book.save("p.xlsx")
    assert_kept(dedupe, option, "p.xlsx")


def test_a_workbook_that_was_only_saved_again_is_replaced(dedupe):
    write_rows(Path("p.xlsx"), [pairs()])
    book = openpyxl.load_workbook("p.xlsx")
    book.create_sheet("Sheet2")
    book.save("p.xlsx")
    assert dedupe("--pairs", "p.xlsx").status == 0
