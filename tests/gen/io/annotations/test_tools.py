"""Label Studio, Prodigy and brat."""

import json

import pandas as pd
import pytest

from gen import GenError

TEXT = "😀😀 Ann\nLee flew"
FOUND = [(TEXT, "Ann\nLee (PER)")]


def span(start, label="PER"):
    return {"start": start, "end": start + 7, "text": "Ann\\nLee", "labels": [label]}


def annotation(*spans, **more):
    results = [{"from_name": "label", "to_name": "text", "type": "labels", "value": each} for each in spans]
    return {"result": [*results, {"type": "choices", "value": {"choices": ["news"]}}], **more}


@pytest.mark.parametrize("start", [3, 5], ids=["characters", "utf-16"])
@pytest.mark.parametrize("field", ["text", "body"])
def test_label_studios_exports_give_true_offsets(read, saved, start, field):
    full = [
        {"id": 1, "data": {field: TEXT, "source": "x"}, "annotations": [annotation(span(start))], "predictions": []}
    ]
    assert read("a.json", saved(json.dumps(full, indent=1))) == FOUND
    flat = [{"id": 1, field: TEXT, "label": [span(start)], "annotator": 1, "annotation_id": 4}]
    assert read("b.json", saved(json.dumps([*flat, {"id": 2, field: "none", "annotation_id": 5}]))) == [
        *FOUND,
        ("none", ""),
    ]
    table = pd.DataFrame(flat).assign(label=json.dumps([span(start)]))
    assert read("a.csv", table.to_csv(index=False)) == FOUND


@pytest.mark.parametrize(
    "annotations",
    [
        [annotation(span(3), updated_at="2024-02-01"), annotation(span(3, "ORG"), updated_at="2024-01-01")],
        [annotation(span(3), ground_truth=True), annotation(span(3, "ORG"), updated_at="2024-01-01")],
        [annotation(span(3)), annotation(was_cancelled=True, updated_at="2024-01-01")],
    ],
)
def test_one_annotation_of_a_task_is_read_and_tasks_with_none_are_counted(read, capsys, annotations):
    model = [annotation(span(3, "LOC"))]
    tasks = [
        {"data": {"text": TEXT}, "annotations": each, "predictions": model}
        for each in ([], annotations, annotations[2:])
    ]
    assert (
        read("a.json", json.dumps([*tasks[:2], tasks[2] | {"annotations": [annotation(was_cancelled=True)]}])) == FOUND
    )
    assert "2 rows are left out, because they have no annotation" in capsys.readouterr().err


def test_two_annotators_of_a_flat_export_give_one_row(read):
    rows = [{"id": 1, "text": TEXT, "label": [span(3, label)], "annotation_id": 1} for label in ("ORG", "PER")]
    assert read("a.json", json.dumps([*rows, {"id": 2, "text": "not done", "annotation_id": None}])) == FOUND


def test_prodigys_rows_count_only_if_they_are_accepted(read, saved, capsys, cli, tmp_path):
    spans = [{"start": 0, "end": 3, "token_start": 0, "token_end": 0, "label": "PER"}]
    answers = [
        {"answer": "accept"},
        {"answer": "reject", "spans": spans},
        {"answer": "ignore"},
        {"answer": "accept", "spans": spans},
    ]
    content = "".join(json.dumps({"text": "Ann flew", "tokens": [{"text": "Ann"}]} | each) + "\n" for each in answers)
    assert read("a.jsonl", saved(content)) == [("Ann flew", ""), ("Ann flew", "Ann (PER)")]
    assert "2 rows are left out, because their answer is reject or ignore" in capsys.readouterr().err
    assert "task: ner" in cli("init", tmp_path / "a.jsonl").out


@pytest.mark.parametrize("name", ["a.txt", "a.ann", "."])
def test_brat(read, saved, tmp_path, name):
    text = saved("Ann flew\nto New and Old Oslo\n").lstrip("\n")
    (tmp_path / "a.txt").write_bytes(text.encode())
    spans = "T1\tPER 0 3\tAnn\nR1\tGoes Arg1:T1 Arg2:T2\t\nT2\tLOC 12 15;24 28\tNew Oslo\n#1\tAnnotatorNotes T1\tsure\n"
    (tmp_path / "a.ann").write_bytes(saved(spans).encode())
    assert read(name, None) == [(text.lstrip("\ufeff"), "Ann (PER), New (LOC), Oslo (LOC)")]


@pytest.mark.parametrize(
    ("line", "message"), [("T2\tPER 1 4\tAnn", "the text there is 'nn '"), ("T2 PER", "not a line of brat's")]
)
def test_a_bad_line_of_brats_is_named(read, tmp_path, line, message):
    (tmp_path / "a.ann").write_text(f"T1\tPER 0 3\tAnn\n{line}\n")
    with pytest.raises(GenError, match=f"a.ann, line 2: .*{message}"):
        read("a.txt", "Ann flew")


@pytest.mark.parametrize("marks", [{"annotation_id": 1}, {"answer": "accept"}, {"tokens": ["Ann"]}])
@pytest.mark.parametrize("field", ["entities", "label"])
def test_a_field_that_a_tool_also_has_costs_no_row_and_no_entity(read, marks, field):
    rows = [{"id": 1, "text": name, field: [[0, 3, "PER"]], **marks} for name in ("Ann", "Lee")]
    assert read("a.json", json.dumps(rows)) == [("Ann", "Ann (PER)"), ("Lee", "Lee (PER)")]


def test_two_texts_with_one_id_are_two_tasks(read):
    rows = [{"id": 1, "text": text, "annotation_id": 1} for text in ("a", "b")]
    assert read("a.json", json.dumps(rows)) == [("a", ""), ("b", "")]
