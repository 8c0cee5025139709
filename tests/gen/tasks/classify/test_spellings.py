"""Labels that differ only in case, width or spacing are one label."""

import pytest

from gen.datasets.reader import RowReader
from gen.datasets.splits import read_rows
from gen.tasks.loading import bare_task
from tests import toy


def labels_read(tmp_path, train, dev, *overrides):
    files = {
        split: toy.write_jsonl(tmp_path / f"{split}.jsonl", [{"text": "t", "label": label} for label in labels])
        for split, labels in (("train", train), ("dev", dev))
    }
    task = bare_task("classify", [*(f"data.{split}={path}" for split, path in files.items()), *overrides])
    rows = read_rows(RowReader(task))
    return [row.label for row in rows.train], [row.label for row in rows.dev]


@pytest.mark.parametrize("variant", ["Late Fee", " late fee ", "late  fee", "late fee.", "ｌａｔｅ\u3000ｆｅｅ"])
def test_the_commonest_spelling_is_used_in_every_split(tmp_path, variant):
    read = labels_read(tmp_path, [variant, "late fee", "late fee", "card"], [variant, "CARD"])
    assert read == (["late fee", "late fee", "late fee", "card"], ["late fee", "card"])


def test_a_row_with_several_labels_has_each_once(tmp_path):
    read = labels_read(tmp_path, ["Fee;fee", "fee;ｶｰﾄﾞ", "カード", "カード"], ["FEE"], "classify.multi_label=true")
    assert read == ([["fee"], ["fee", "カード"], ["カード"], ["カード"]], [["fee"]])


def test_the_labels_of_a_config_or_a_run_are_kept(tmp_path):
    labels = "classify.labels=[US, us, Fee]"
    assert labels_read(tmp_path, ["us", "US", "fee", "fee"], ["us"], labels) == (["us", "US", "Fee", "Fee"], ["us"])
    (row,) = RowReader(bare_task("classify", [labels])).objects([{"text": "t", "label": "FEE"}], gold=True)
    assert row.label == "Fee"


def test_a_file_of_predictions_is_scored_in_its_own_spelling(cli, tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("text,label,prediction\na,Fee,fee\nb,card,card\n")
    assert cli("evaluate", "--task", "classify", "--predictions", path).json["accuracy"] == 100
