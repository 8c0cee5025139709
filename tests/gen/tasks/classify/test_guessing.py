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


QUESTIONS = [f"Can I return order number {number // 3} after a month?" for number in range(12)]
JAPANESE = [f"これは{number // 3}番目の文で、男性が公園を歩いている。" for number in range(12)]


@pytest.mark.parametrize("firsts", [TEXTS, QUESTIONS, JAPANESE], ids=["distinct", "repeated", "japanese"])
@pytest.mark.parametrize(
    "header",
    [
        "Sentence 1,Sentence 2,Judgement",
        "文１,文２,判定",
        "文Ａ,文Ｂ,結果",
        "sentenceA,sentenceB,outcome",
        "Question,Candidate Answer,Judgement",
        "Question,Answer,Fit",
        "質問,回答,評価",
        "Rule,Case,Gold Label",
    ],
)
def test_pairs_under_the_names_that_people_give_them(drafted, header, firsts):
    _, rows = drafted(dict(zip(header.split(","), (firsts, OTHERS, THREE), strict=True)))
    assert [(row.text, row.text_pair, row.label) for row in rows] == list(zip(firsts, OTHERS, THREE, strict=True))


@pytest.mark.parametrize("note", ["category", "language"])
def test_a_note_on_a_question_and_its_answer_is_no_label(drafted, note):
    assert drafted({"question": TEXTS, "answer": OTHERS, note: THREE})[0].task == "seq2seq"


def test_a_constant_column_is_no_part_of_the_text(drafted):
    _, rows = drafted({"text": TEXTS, "label": THREE, "status": ["checked"] * 12})
    assert [row.text for row in rows] == TEXTS


def in_numbered_columns(*names):
    return {name: [[*labels, "", "", ""][index] for labels in SETS] for index, name in enumerate(names)}


@pytest.mark.parametrize(
    "labels",
    [
        *({"Tags": [mark.join(labels) for labels in SETS]} for mark in ("\n", "\r\n", "，")),
        in_numbered_columns("Tag 1", "Tag 2", "Tag 3"),
        in_numbered_columns("タグ１", "タグ２"),
        in_numbered_columns("label", "label2"),
        *(
            {name: [mark * (name in labels) for labels in SETS] for name in ("billing", "repair")}
            for mark in ("○", "〇", "●", "✓", "✔️")
        ),
    ],
)
def test_several_labels_as_people_type_them(drafted, labels):
    config, rows = drafted({"Message": TEXTS, **labels})
    assert config.classify.multi_label
    assert [(row.text, row.label) for row in rows] == list(zip(TEXTS, SETS, strict=True))


def test_numbered_columns_that_are_half_filled_in(drafted):
    tags = {"Tag 1": ["billing", "repair"] * 6 + [""] * 120, "Tag 2": ["repair", ""] * 6 + [""] * 120}
    _, rows = drafted({"text": [f"{text} {number}" for number, text in enumerate(TEXTS * 11)], **tags})
    assert [row.label for row in rows] == [["billing", "repair"], ["repair"]] * 6


def test_a_label_column_with_a_bad_cell_is_not_dropped(drafted):
    with pytest.raises(GenError, match="'c' holds '△'"):
        drafted({"text": TEXTS, "a": ["○", ""] * 6, "b": ["", "○", "○"] * 4, "c": ["○"] + [""] * 10 + ["△"]})


def test_the_user_can_name_the_fields(cli, tmp_path):
    path = tmp_path / "rows.csv"
    pd.DataFrame({"p": THREE, "q": TEXTS, "r": OTHERS, "s": TEXTS[::-1]}).to_csv(path, index=False)
    assert "data.fields.text=COLUMN" in cli("init", path, "task=classify", "data.fields.label=p").error
    result = cli("init", path, "data.fields.text=r", "data.fields.text_pair=q", "data.fields.label=p")
    config = load_config(YAML(typ="safe", pure=True).load(result.out))
    assert (config.task, config.data.fields) == ("classify", {"text": "r", "text_pair": "q", "label": "p"})
    assert "will not see the text in 's'" in result.err
    assert "no column 'x'" in cli("init", path, "data.fields.text=x", "data.fields.label=p").error


def test_sentences_under_a_name_like_that_of_an_id_are_not_dropped_silently(cli, tmp_path):
    path = tmp_path / "rows.csv"
    pd.DataFrame({"text": TEXTS, "Note on file": OTHERS, "label": THREE}).to_csv(path, index=False)
    assert "will not see the text in 'Note on file'" in cli("init", path).err
