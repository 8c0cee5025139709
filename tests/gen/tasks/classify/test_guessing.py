"""`gen init` recognises each way of writing pairs and several labels, and its config reads the file."""

import pandas as pd
import pytest
from ruamel.yaml import YAML

from gen import GenError
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task, load_config
from gen.tasks.registry import task_for

TEXTS = [f"This is message number {number} from a customer." for number in range(12)]
OTHERS = [f"Here is another sentence, the {number}th of them." for number in range(12)]
SETS = [["billing", "repair"], ["billing"], ["repair"], []] * 3
THREE = ["entailment", "neutral", "contradiction"] * 4


@pytest.fixture
def drafted(cli, tmp_path):
    def draft(columns, name="rows.csv"):
        table = pd.DataFrame(columns)
        path = tmp_path / name
        table.to_csv(path, index=False) if name.endswith("csv") else table.to_json(path, orient="records", lines=True)
        config = load_config(YAML(typ="safe", pure=True).load(cli("init", path).out))
        return config, list(RowReader(task_for(config)).split("train"))

    return draft


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        *(({"label": [mark.join(labels) for labels in SETS]}, "rows.csv") for mark in ("#", ";", ", ", "|")),
        ({"tags": SETS}, "rows.csv"),
        ({"label": SETS}, "rows.jsonl"),
        ({name: [int(name in labels) for labels in SETS] for name in ("billing", "repair")}, "rows.csv"),
    ],
)
def test_several_labels(drafted, labels, name):
    config, rows = drafted({"text": TEXTS, **labels}, name)
    assert config.classify.multi_label
    assert config.model.startswith("sentence-transformers/")
    assert [row.label for row in rows] == SETS


@pytest.mark.parametrize(
    ("cells", "name", "expected"),
    [
        ([["a"], ["b"]], "rows.jsonl", ["a", "b"]),
        ([["a"], ["b"]], "rows.csv", ["a", "b"]),
        (["food#price", "food#taste"], "rows.csv", ["food#price", "food#taste"]),
        (["C#", "C"], "rows.csv", ["C#", "C"]),
    ],
)
def test_one_label(drafted, cells, name, expected):
    config, rows = drafted({"text": TEXTS, "label": cells * 6}, name)
    assert not config.classify.multi_label
    assert [row.label for row in rows] == expected * 6


@pytest.mark.parametrize("names", [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text", "text_pair")])
def test_pairs(drafted, names):
    config, rows = drafted({names[1]: OTHERS, names[0]: TEXTS, "label": THREE})
    assert config.has_pairs
    assert [(row.text, row.text_pair, row.label) for row in rows] == list(zip(TEXTS, OTHERS, THREE, strict=True))


def test_two_texts_that_are_no_pair_are_joined_or_one_is_written(drafted):
    _, rows = drafted({"title": OTHERS, "body": TEXTS, "label": THREE})
    assert rows[0].text == f"{OTHERS[0]}\n{TEXTS[0]}"
    config, _ = drafted({"article": TEXTS, "headline": OTHERS, "category": THREE})
    assert config.task == "seq2seq"


def test_label_columns_as_people_fill_them_in():
    task = bare_task("classify", ["classify={multi_label: true, label_columns: [billing, repair]}"])
    cells = [("\uff11", None), ("○", "TRUE"), (0.0, "\u00d7")]
    rows = [{"text": "t", "Billing": billing, "repair": repair} for billing, repair in cells]
    assert [row.label for row in RowReader(task).objects(rows, gold=True)] == [["billing"], ["billing", "repair"], []]
    with pytest.raises(GenError, match="'repair' holds 2"):
        RowReader(task).objects([{"text": "t", "billing": 1, "repair": 2}], gold=True)
