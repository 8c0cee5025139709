"""One table of rows for each task, saved in each format, gives the same rows."""

import gzip
import json
from datetime import date
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import gen
from gen import GenError
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task, load_config
from gen.tasks.registry import task_for
from tests import toy

TEXTS = ["NA", "null", "007", "1e5", '東京で"大雨"; a,b\nc', "=1+1"]
ROWS = {
    "seq2seq": [{"source": text, "target": text} for text in TEXTS],
    "ner": [{"text": text, "entities": [{"start": 0, "end": 2, "label": "X"}] * (text != "NA")} for text in TEXTS],
    "qa": [{"question": "?", "context": text, "answer": [text[:2], text], "answer_start": [0, 0]} for text in TEXTS],
    "match": [{"left": {"name": text, "city": "x"}, "right": text, "label": text == "NA"} for text in TEXTS],
}


def cells(rows):
    return pd.DataFrame(rows).map(lambda value: json.dumps(value) if isinstance(value, list | dict) else value)


AS_TEXT = {"engine": "xlsxwriter", "engine_kwargs": {"options": {"strings_to_formulas": False}}}
SAVED = {
    "a.json": lambda rows, path: path.write_text(json.dumps(rows, indent=2)),
    "lines.json": lambda rows, path: toy.write_jsonl(path, rows),
    "a.json.gz": lambda rows, path: path.write_bytes(gzip.compress(json.dumps(rows).encode())),
    "a.csv": lambda rows, path: cells(rows).to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
    "upper.CSV": lambda rows, path: cells(rows).rename(columns=str.upper).to_csv(path, sep=";"),
    "a.tsv.gz": lambda rows, path: cells(rows).to_csv(path, index=False, sep="\t"),
    "a.parquet": lambda rows, path: pd.DataFrame(rows).to_parquet(path),
    "a.xlsx": lambda rows, path: (
        cells(rows).rename(columns=str.title).to_excel(path, startrow=2, startcol=1, **AS_TEXT)
    ),
}


def reader(task, path, *overrides):
    return RowReader(
        task_for(load_config({"task": task, "model": "", "output": "", "data": {"train": path}}, overrides))
    )


def read(task, path, *overrides):
    return list(reader(task, path, *overrides).split("train"))


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("task", ROWS)
def test_every_format_gives_the_same_rows(tmp_path, task, name):
    SAVED[name](ROWS[task], tmp_path / name)
    not_conll = ["data.format=tsv"] * (task == "ner" and ".tsv" in name)
    assert read(task, tmp_path / name, *not_conll) == read(task, toy.write_jsonl(tmp_path / "a.jsonl", ROWS[task]))


@pytest.mark.parametrize("task", ROWS)
def test_frames_and_datasets_give_the_same_rows(task):
    from datasets import Dataset

    dataset, own = Dataset.from_list(ROWS[task]), reader(task, "none")
    expected = own.objects(ROWS[task], gold=True)
    for rows in (dataset, dataset.to_pandas(), pd.DataFrame(ROWS[task])):
        assert own.objects(rows, gold=True) == expected


def test_training_takes_a_frame(config):
    frame = pd.DataFrame(toy.rows(30))
    run = gen.train(config | {"data": {"train": frame, "dev": toy.rows(5)}})
    assert len(run.predict(frame)) == 30
    frame.loc[3, "target"] = None
    with pytest.raises(GenError, match=r"<train rows>\[3\]: field 'target' holds None"):
        gen.train(config | {"data": {"train": frame}})


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "euc_jp"])
def test_an_encoding_is_asked_for_and_never_guessed(tmp_path, encoding):
    cells(ROWS["seq2seq"]).to_csv(path := tmp_path / "a.csv", index=False, encoding=encoding)
    with pytest.raises(GenError, match=r"line \d: not UTF-8.*data\.encoding"):
        read("seq2seq", path)
    assert [row.source for row in read("seq2seq", path, f"data.encoding={encoding}")] == TEXTS


def test_the_sheet_with_the_fields_is_read_and_its_cells_are_text(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the data"])
    sheet = book.create_sheet("data")
    for row in (["Export"], [], ["source", "target"], [7, date(2020, 1, 5)], [], [1.5]):
        sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert [(row.source, row.target) for row in read("seq2seq", path)] == [("7", "2020-01-05"), ("1.5", "")]
    assert "the sheet 'data' is read, and not 'Sheet'" in capsys.readouterr().err


def test_a_tsv_without_quoting_is_named_and_can_be_read(tmp_path):
    (path := tmp_path / "a.tsv").write_text('source\ttarget\n"Hi" she said\tb\n')
    with pytest.raises(GenError, match=r"line 2.*data\.format=plain-tsv"):
        read("seq2seq", path)
    assert read("seq2seq", path, "data.format=plain-tsv")[0].source == '"Hi" she said'


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls"])
def test_a_damaged_or_missing_file_is_named(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        with pytest.raises(GenError, match=name):
            read("seq2seq", name)
        Path(name).write_text("source,target")


def test_a_stray_quote_in_a_tsv_does_not_join_two_rows(tmp_path):
    (path := tmp_path / "a.tsv").write_text('source\ttarget\n"Hello\ta\ndisk of 5"\tb\n')
    with pytest.raises(GenError, match=r"line 2.*data\.format=plain-tsv"):
        read("seq2seq", path)
    assert [row.target for row in read("seq2seq", path, "data.format=plain-tsv")] == ["a", "b"]
    assert [row.target for row in read("seq2seq", path, "data.format=tsv")] == ["b"]


@pytest.mark.parametrize("header", ["source,target", "Source,Target", "SOURCE,ｔａｒｇｅｔ"])
@pytest.mark.parametrize("setting", ["data.fields={source: Source, target: Target}", "data.templates.source={Source}"])
def test_a_header_may_differ_in_case_from_the_names_in_the_config(tmp_path, header, setting):
    (tmp_path / "a.csv").write_text(f"{header}\nin,out\n")
    ((_, row),) = RowReader(bare_task("seq2seq", [setting])).file(tmp_path / "a.csv")
    assert (row.source, row.target) == ("in", "out")
