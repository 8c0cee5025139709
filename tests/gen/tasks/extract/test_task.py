import csv
import json

import pandas as pd
import pytest

import gen
from gen.inference.folds_folder import FoldsFolder
from gen.tasks.extract.metric import FieldF1
from gen.tasks.extract.rows import ExtractRow, FieldValue
from tests import toy

pytestmark = pytest.mark.slow

FIELDS = toy.FIELDS


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def run(run_of):
    return run_of("extract")[0]


def test_spans_labels_and_absent_fields_are_learned_without_offsets(run):
    test = toy.record_rows(40, seed=1)
    loaded = gen.load(run)
    scores = loaded.evaluate(test)
    assert list(scores["by_field"]) == FIELDS
    assert all(field["f1"] > 90 for field in scores["by_field"].values())
    for row, prediction in zip(test, loaded.predict(test), strict=True):
        kind = prediction.pop("kind")
        assert (kind["start"], kind["end"]) == (None, None)
        assert all(
            row["text"][found["start"] : found["end"]] == found["value"] for found in filter(None, prediction.values())
        )


def test_a_long_text_is_read_whole_and_a_blank_one_is_not_read(run):
    text = " ".join([*toy.FILLERS * 8, toy.PEOPLE[0], toy.FILLERS[0]])
    given = [{"text": text, "asked": "blue " * 20}, {"text": " ", "asked": "red"}]
    long, blank = gen.load(run, ["lengths.source=16", "extract.max_words=2"]).predict(given, scores=True)
    assert long["prediction"]["person"]["start"] == text.index(toy.PEOPLE[0])
    assert (long["warnings"], blank["warnings"], blank["prediction"]) == (["truncated"], ["blank"], None)
    with pytest.raises(gen.GenError, match="no field 'asked'"):
        gen.load(run).predict({"text": text})


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_an_output_scores_as_the_run_does_even_without_the_run(cli, run, tmp_path, name):
    test = toy.write_jsonl(
        tmp_path / "test.jsonl", [*toy.record_rows(20, seed=2), toy.record_rows(1)[0] | {"text": ""}]
    )
    assert cli("generate", "--run", run, "--input", test, "--output", tmp_path / name).status == 0
    expected = cli("evaluate", "--run", run, "--input", test, "--report", tmp_path / "errors.html").json
    assert cli("evaluate", "--run", run, "--predictions", tmp_path / name).json == expected
    assert cli("evaluate", "--task", "extract", "--predictions", tmp_path / name).json["f1"] == expected["f1"]
    assert "Row 21: missed" in (tmp_path / "errors.html").read_text(encoding="utf-8")
    if name == "out.csv":
        header = next(csv.reader((tmp_path / name).read_text(encoding="utf-8-sig").splitlines()))
        assert header[6:-1] == [f"prediction_{field}{end}" for field in FIELDS for end in ("", "_score")]


def test_review_counts_the_doubt_about_an_absent_field(run):
    row = {"text": " ".join(toy.FILLERS[:3]), "asked": "blue"}
    result = gen.load(run, ["review.threshold=0.5"]).predict(row, scores=True)
    assert [field for field, found in result["prediction"].items() if found] == ["kind"]
    assert 0.5 < result["confidence"] < result["prediction"]["kind"]["score"]
    assert result["needs_review"] is False


def test_an_ensemble_of_one_run_twice_predicts_as_that_run(run):
    test = toy.record_rows(10, seed=3)
    for alone, twice in zip(gen.load(run).predict(test), gen.load([run, run]).predict(test), strict=True):
        assert twice == {field: found and pytest.approx(found) for field, found in alone.items()}


@pytest.mark.parametrize(("format", "name"), [("label-studio", "out.json"), ("doccano", "out.jsonl")])
def test_pre_annotations_read_back_as_filled_rows(cli, run, tmp_path, format, name):
    test = [{"text": f"😀 {row['text']}", "asked": row["asked"]} for row in toy.record_rows(10, seed=4)]
    command = ["generate", "--run", run, "--input", toy.write_jsonl(tmp_path / "in.jsonl", test)]
    assert cli(*command, "--output", tmp_path / name, "--output-format", format).status == 0
    scores = cli("evaluate", "--run", run, "--input", tmp_path / name).json["by_field"]
    assert [scores[field]["f1"] for field in FIELDS] == [100, 100, 100, 0]
    assert "is not for the task" in cli(*command, "--output=-", "--output-format=entities").error


def test_folds_and_compare_score_the_fields(cli, bert, tmp_path):
    config = toy.record_settings(bert, tmp_path, toy.record_rows(40)) | {
        "training": {"max_steps": 1, "head_examples": 0}
    }
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    assert set(cli("train", "--config", tmp_path / "c.yaml", "--folds=2").json["mean"]) == set(FieldF1.names)
    assert list(toy.read_jsonl(FoldsFolder(tmp_path / "run").predictions)[0]["prediction"]) == FIELDS
    more = ["data.hold_out=0.2", f"output={tmp_path / 'arms'}"]
    compared = gen.compare(config, {"extract.max_words": [1, 4]}, more, seeds=1, report=tmp_path / "compare.html")
    assert len(compared) == 2


def test_values_that_are_not_in_the_text_are_counted_and_bad_fields_refused(bert, tmp_path):
    train = toy.record_rows(30)
    train[0]["person"] = train[1]["person"] = "Zed"
    config = toy.record_settings(bert, tmp_path, train)
    report = gen.check(config)
    (note,) = (note for note in report["notes"] if "2 values of person are not in their texts, such as 'Zed'" in note)
    assert train[0]["text"][:20] in note
    assert note.endswith("or empty its cell.")
    assert report["choices"]["extract.labels"]["value"] == {"kind": ["nobody", "someone"]}
    assert "no training row has a value for 'price'" in gen.check(config, ["extract.fields=[person, price]"])["refused"]
    with pytest.raises(gen.GenError, match="no field 'price'; it has 'text'"):
        gen.check(config, ["extract.fields=[price]"])
    config = toy.record_settings(
        bert, tmp_path, [row | {"person": f"note {number}x"} for number, row in enumerate(train)]
    )
    assert "only 0% of the values of 'person'" in gen.check(config)["refused"]


def test_training_on_from_a_run_does_not_lose_a_field_or_a_label_silently(run, tmp_path):
    config = toy.record_settings(run, tmp_path, [row for row in toy.record_rows(40) if row["person"]])
    assert "can predict amount, kind=nobody," in gen.check(config, ["extract.fields=[person, 地名, kind]"])["refused"]
    assert "refused" not in gen.check(config, ["training.drop_labels=true"])


def test_rows_that_are_not_filled_in_yet_are_not_learned_as_empty(cli, bert, tmp_path):
    table = [
        row | {"person": row["text"].split()[0], "amount": row["text"].split()[-1]} for row in toy.record_rows(120)
    ]
    frame = pd.DataFrame(table, columns=["text", "person", "amount"])
    frame.loc[40:, ["person", "amount"]] = None
    frame.to_excel(tmp_path / "sheet.xlsx", index=False)
    assert '"empty_rows": "unlabelled"' in cli("init", tmp_path / "sheet.xlsx").out
    config = toy.record_settings(bert, tmp_path, []) | {"data": {"train": str(tmp_path / "sheet.xlsx")}}
    fields = "extract.fields=[person, amount]"
    assert "add extract.empty_rows=unlabelled" in gen.check(config, [fields])["refused"]
    assert gen.check(config, [fields, "extract.empty_rows=unlabelled"])["rows_in_training_files"] == 40


@pytest.mark.parametrize(("filled", "empty"), [(3, 4), (30, 40)])
def test_predictions_for_rows_that_nobody_has_filled_in_are_not_errors(cli, tmp_path, filled, empty):
    rows = [
        {"text": row["text"], "a": "x" if number < filled else "", "prediction_a": "x", "prediction_a_score": 1}
        for number, row in enumerate(toy.record_rows(filled + empty))
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "out.csv", index=False)
    command = ["evaluate", "--task", "extract", "--predictions", tmp_path / "out.csv"]
    for more in ([], ["extract.empty_rows=unlabelled"]):
        result = cli(*command, *more)
        assert (result.json["f1"], result.json["rows"]) == (100, filled)
        assert f"{empty} rows have no gold value" in result.err
    assert cli(*command, "extract.empty_rows=absent").json["rows"] == filled + empty
    pd.DataFrame([*rows, rows[0] | {"a": "N/A"}]).to_csv(tmp_path / "out.csv", index=False)
    assert cli(*command, "extract.empty_rows=unlabelled").json["rows"] == filled + 1


def test_a_wrong_value_is_false_and_missed_and_an_absent_one_is_neither():
    gold = [{"total": "1200", "date": ""}, {"total": "7", "date": "2024-03-05"}, {"total": "", "date": ""}]
    predicted = [{"total": "$1,200.00"}, {"total": "8", "date": "5 Mar 2024"}, {"date": "today"}]
    scores = FieldF1("en").evaluate(
        [ExtractRow(text="8", values=values) for values in gold],
        [{field: FieldValue(value=value) for field, value in record.items()} for record in predicted],
    )
    assert [scores[name] for name in (*FieldF1.names, "not_in_text")] == [50, 66.67, 57.14, 33.33, 1]
    assert scores["by_field"]["date"]["f1"] == 66.67
