"""`gen init` on files as other tools write them. Each config must then read the rows that the file means."""

import json
import sys
from zipfile import ZipFile

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow.parquet import write_table
from ruamel.yaml import YAML

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.tasks.loading import bare_task, load_config
from gen.tasks.registry import task_for
from tests import toy

TICKETS = [
    (f"{text} {word}?", label)
    for word in toy.WORDS[:4]
    for text, label in (("Who can fix", "repair"), ("Why pay", "billing"))
]
INVOICES = [
    {"text": f"Invoice of {word.title()} Ltd, {day} March 2024. Pay ${day},200.00 to us by the end of the month."}
    | {"company": f"{word} ltd", "date": f"2024-03-{day:02}", "amount": day * 1000 + 200}
    for day, word in enumerate(toy.WORDS[:3] * 4, start=1)
]


@pytest.fixture
def init(cli):
    def run(path, *overrides):
        result = cli("init", path, "device=cpu", *overrides)
        assert result.status == 0, result.err
        config = load_config(YAML(typ="safe").load(result.out))
        return config, list(RowReader(task_for(config)).split("train")), result

    return run


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def choices(*labels, **more):
    return {"result": [{"type": "choices", "value": {"choices": list(labels)}}], **more}


def chat(text, label):
    return [
        {"role": role, "content": content}
        for role, content in zip(("system", "user", "assistant"), ("Sort it.", text, label), strict=True)
    ]


LABELLED = {
    "no-header.tsv": "".join(f"{label}\t{text}\n" for text, label in TICKETS),
    "no-header-title.csv": "Export of May\n\n" + "".join(f"{label},{text}\n" for text, label in TICKETS),
    "no-header.txt": "".join(f"{text}\t{label}\n" for text, label in TICKETS),
    "no-header.csv": "".join(f'{number},"{text}",{label}\n' for number, (text, label) in enumerate(TICKETS)),
    "fasttext.train": "".join(f"__label__{label} {text}\n" for text, label in TICKETS),
    "fasttext.txt": "".join(f"{text} __label__{label}\n" for text, label in TICKETS),
    "chat.jsonl": jsonl({"messages": chat(text, label)} for text, label in TICKETS),
    "label-studio.json": json.dumps(
        [
            {"id": 1, "data": {"body": text}, "annotations": [choices(label), choices("other", was_cancelled=True)]}
            for text, label in TICKETS
        ]
        + [{"id": 9, "data": {"body": "Not done"}, "annotations": []}]
    ),
    "label-studio.csv": "annotation_id,annotator,id,lead_time,kind,text\n"
    + "".join(f"{row},{row % 2},{row},1.5,{label},{text}\n" for row, (text, label) in enumerate(TICKETS))
    + ",,9,,,Not done\n",
    "doccano.jsonl": jsonl({"id": 1, "text": text, "label": [label], "Comments": []} for text, label in TICKETS),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labelled_texts_are_read_in_every_layout(init, tmp_path, name):
    (tmp_path / name).write_text(LABELLED[name])
    config, rows, result = init(tmp_path / name)
    assert (config.task, [(row.text, row.label) for row in rows]) == ("classify", TICKETS)
    assert "will not see" not in result.err


SEVERAL = [["billing"], ["billing", "repair"], ["repair"], []] * 3


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("a.csv", "text,label\n", lambda text, labels: f"{text},{'#'.join(labels)}\n"),
        ("a.csv", "text,label\n", lambda text, labels: f"{text},{';'.join(labels)}\n"),
        (
            "a.csv",
            "text,billing,repair\n",
            lambda text, labels: f"{text},{+('billing' in labels)},{+('repair' in labels)}\n",
        ),
        ("a.txt", "", lambda text, labels: "".join(f"__label__{label} " for label in labels) + f"{text}\n"),
        ("a.jsonl", "", lambda text, labels: jsonl([{"data": {"text": text}, "annotations": [choices(*labels)]}])),
        (
            "a.jsonl",
            "",
            lambda text, labels: jsonl(
                [{"id": text, "annotation_id": 1, "text": text} | ({"topic": {"choices": labels}} if labels else {})]
            ),
        ),
    ],
)
def test_several_labels_or_none_are_read_in_every_layout(init, tmp_path, name, header, line):
    (tmp_path / name).write_text(header + "".join(map(line, toy.WORDS, SEVERAL)))
    config, rows, _ = init(tmp_path / name)
    assert (config.classify.multi_label, [row.label for row in rows]) == (True, SEVERAL)


def test_a_folder_has_a_row_in_each_file_and_its_subfolders_are_classes(init, cli, tmp_path):
    for number, (text, label) in enumerate([*TICKETS, ("About", "repair")]):
        (tmp_path / "mail" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "mail" / label / ("LICENSE.txt" if text == "About" else f"{number}.txt")).write_text(text)
    (tmp_path / "mail/.DS_Store").write_bytes(b"\0")
    (tmp_path / "mail/logo.png").write_bytes(b"\0")
    config, rows, result = init(tmp_path / "mail")
    assert (config.task, sorted((row.text, row.label) for row in rows)) == ("classify", sorted(TICKETS))
    assert "1 file is not read" in result.err
    assert "will not see" not in result.err
    assert (
        "is also an input"
        in cli("init", tmp_path / "mail", "--output", tmp_path / "mail/repair/0.txt", "--overwrite").error
    )
    (record, _), *_ = RowReader(bare_task("ner")).input(tmp_path / "mail/billing", gold=False)
    assert record.fields == {"file": "1.txt", "text": TICKETS[1][0]}


@pytest.mark.parametrize("task", ["ner", "classify", "seq2seq", "extract"])
@pytest.mark.parametrize(
    "text",
    ["担当 佐藤花子\n\n電話 03-1234\n", "佐藤です\n東京に行く\n\n田中です\n", "I am\nplan B\nso I\n", "Ann\nBo\n"],
)
def test_a_txt_of_running_text_has_a_row_on_each_line(tmp_path, task, text):
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    read = [
        list(record.fields.values()) for record, _ in RowReader(bare_task(task)).input(tmp_path / "a.txt", gold=False)
    ]
    assert read == [[number, line] for number, line in enumerate(text.splitlines(), start=1)]


def test_a_table_with_no_header_needs_names_and_its_run_still_reads_a_header(init, tmp_path):
    book = Workbook()
    for number, (text, _) in enumerate(TICKETS):
        book.active.append([3 + number % 2, f"Title {text}", text])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(GenError, match=r"seems to have no header.*data.columns=\[label, text1, text2]"):
        list(RowReader(bare_task("classify")).file(tmp_path / "a.xlsx"))
    config, rows, _ = init(tmp_path / "a.xlsx")
    assert (config.task, config.data.columns, len(rows)) == ("classify", ["label", "text1", "text2"], len(TICKETS))
    reader = RowReader(bare_task("classify", ["data.columns=[label, text]"]))
    for content in ("id,text\n7,Hi\n", "repair,Hi\n"):
        (tmp_path / "new.csv").write_text(content)
        assert [row.text for _, row in reader.input(tmp_path / "new.csv", gold=False)] == ["Hi"]


@pytest.mark.parametrize(
    "header", ["Stars,What do you think of our shop?", "0,1", "評価,当店のサービスについてご意見をお聞かせください。"]
)
def test_a_header_with_unknown_names_stays_a_header(init, tmp_path, header):
    rows = "".join(f"{number % 2 + 4},It is a very good {word}.\n" for number, word in enumerate(toy.WORDS[:8]))
    (tmp_path / "a.csv").write_text(f"{header}\n{rows}", encoding="utf-8")
    config, rows, _ = init(tmp_path / "a.csv")
    assert (config.data.columns, len(rows)) == (None, 8)


def test_dedupe_does_not_take_a_person_for_the_header(cli, tmp_path):
    (tmp_path / "a.csv").write_text("Mia Lund,2014-12-23\nOle Berg,1948-08-24\nMia Lund,2014-12-23\n")
    command = ["dedupe", "--input", tmp_path / "a.csv", "--output=-"]
    assert "seems to have no header" in cli(*command).error
    assert [row["name"] for row in cli(*command, "data.columns=[name, born]").rows] == [
        "Mia Lund",
        "Ole Berg",
        "Mia Lund",
    ]


def test_a_file_that_is_sorted_by_label_is_sampled_to_its_end(init, tmp_path):
    lines = (f"text number {row},{label}\n" for label in ("billing", "repair") for row in range(1200))
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(lines))
    assert init(tmp_path / "a.csv")[0].task == "classify"


@pytest.mark.parametrize(
    ("rows", "inputs"),
    [
        (
            [
                {"instruction": "Reply to: hi", "input": "", "output": "Hello"},
                {"instruction": "Add", "input": "1 2", "output": "3"},
                {"instruction": "Greet", "output": "Hi"},
            ],
            2,
        ),
        (
            [
                {"prefix": "shorten", "input_text": f"a long {word}", "target_text": f"{word}s"}
                for word in toy.WORDS[:6]
            ],
            2,
        ),
        (
            [
                {"question": f"Why {word}?", "choice0": f"{word} is up", "choice1": f"{word} is on", "label": row % 2}
                for row, word in enumerate(toy.WORDS[:8])
            ],
            3,
        ),
    ],
)
def test_every_input_column_reaches_the_model(init, tmp_path, rows, inputs):
    _, read, result = init(toy.write_jsonl(tmp_path / "a.jsonl", rows))
    for given, row in zip(rows, read, strict=True):
        assert all(cell in " ".join(row.input_texts().values()) for cell in list(given.values())[:-1][:inputs])
    assert "will not see" not in result.err


def test_a_text_column_that_is_not_used_is_named(init, tmp_path):
    rows = [
        {"id": f"a{word}", "article": f"all of {word}", "headline": "up", "note": word * 2} for word in toy.WORDS[:1]
    ]
    *_, result = init(toy.write_jsonl(tmp_path / "a.jsonl", rows))
    assert "will not see the text in 'note'." in result.err
    assert "# The text in note is not used" in result.out


@pytest.mark.parametrize(
    ("more", "fields", "context"),
    [
        ({}, [], None),
        ({"label": ["yes", "never"]}, ["label"], None),
        ({"asked_for": ["date", "amount company"]}, [], "asked_for"),
    ],
)
def test_columns_whose_values_are_in_the_text_are_extracted(init, tmp_path, more, fields, context):
    rows = [row | {name: values[number % 2] for name, values in more.items()} for number, row in enumerate(INVOICES)]
    config, _, result = init(toy.write_jsonl(tmp_path / "a.jsonl", rows))
    assert (config.task, config.extract.fields) == ("extract", ["company", "date", "amount", *fields])
    assert config.data.fields.get("context") == context
    assert "will not see" not in result.err


def test_japanese_fields_and_a_text_in_two_columns_are_extracted(init, tmp_path):
    lines = (
        f"{city}商事からのご請求,合計は{sum}万円です。お支払いください。,{city}商事,{sum}0000\n"
        for sum, city in enumerate(toy.CITIES, 1)
    )
    (tmp_path / "a.csv").write_text("件名,本文,会社,金額\n" + "".join(lines), encoding="utf-8")
    config, _, _ = init(tmp_path / "a.csv")
    assert (config.language, config.extract.fields, config.data.templates) == (
        "ja",
        ["会社", "金額"],
        {"text": "{件名}\n{本文}"},
    )


def test_class_labels_of_the_hub_get_their_names_and_minus_one_is_no_label(init, tmp_path):
    names = ["repair", "billing"]
    metadata = {"huggingface": json.dumps({"info": {"features": {"text": {}, "label": {"names": names}}}})}
    for split, number in (("train", names.index), ("test", lambda _: -1)):
        table = pa.Table.from_pylist([{"text": text, "label": number(label)} for text, label in TICKETS])
        write_table(table.replace_schema_metadata(metadata), tmp_path / f"{split}.parquet")
    config, rows, _ = init(tmp_path / "train.parquet")
    assert ([(row.text, row.label) for row in rows], config.data.test) == (TICKETS, None)
    by_number = task_for(config.updated({"classify.labels": ["0", "1"], "data.test": tmp_path / "test.parquet"}))
    assert {row.label for row in RowReader(by_number).split("train")} == {"0", "1"}
    assert list(RowReader(by_number).split("test")) == []


@pytest.mark.parametrize(
    ("row", "names"),
    [
        (
            {"id": 1, "text": "😀😀 Ann flew to Oslo", "label": [[5, 8, "PER"], [17, 21, "LOC"]], "Comments": []},
            ["Ann", "Oslo"],
        ),
        ({"text": "😀😀 Ann flew to Oslo today", "label": [[5, 8, "PER"], [17, 21, "LOC"]]}, ["Ann", "Oslo"]),
        ({"id": 1, "text": "😀😀 Ann flew to Oslo", "label": [[3, 6, "PER"]], "Comments": []}, ["Ann"]),
        (
            {
                "id": 1,
                "text": "😀😀東京大阪京都",
                "entities": [{"start_offset": 4, "end_offset": 6, "label": "LOC"}],
                "relations": [],
            },
            ["東京"],
        ),
        ({"text": "😀😀東京大阪京都", "entities": [[4, 6, "LOC"]]}, ["大阪"]),
    ],
)
def test_offsets_that_count_an_emoji_as_two_are_corrected_and_no_others(row, names):
    plain = {"text": "Hi", "entities" if "entities" in row else "label": []}
    _, read = RowReader(bare_task("ner")).objects([plain, row], gold=True)
    assert [read.text[start:end] for start, end, _ in read.gold_spans()] == names


def test_a_workbooks_error_is_an_empty_cell_and_other_text_is_unchanged(tmp_path):
    book = Workbook()
    for cells in (["text", "label"], ["img_x1024_y768", "#N/A"], ["a_x005F_x0010_b_x000A_", "#1"]):
        book.active.append(cells)
    book.save(tmp_path / "a.xlsx")
    with ZipFile(tmp_path / "a.xlsx") as archive:
        assert b"_x005F_" in b"".join(map(archive.read, archive.namelist()))
    records = RowReader(bare_task("classify")).records(tmp_path / "a.xlsx")
    assert [list(record.fields.values()) for record in records] == [["img_x1024_y768", ""], ["a_x0010_b\n", "#1"]]


@pytest.mark.parametrize(
    ("task", "table", "score"),
    [
        ("classify", "text,label,prediction\nHi,a,a\nHo,1,1.0\nHu,a,b\nHa,b,b\n", "accuracy"),
        ("match", "left,right,label,prediction\na,b,1,1\na,c,0,0\na,d,0,1\nb,d,0,false\n", "accuracy"),
        ("qa", "answer,prediction\nOslo,Oslo\n7,7\nBonn,Bonn\nRome,Oslo\n", "exact_match"),
        ("extract", "city,prediction_city\nOslo,Oslo\n7,seven\nRome,Oslo\nRome,Rome\n", "exact_match"),
    ],
)
def test_another_tools_plain_predictions_are_scored(cli, tmp_path, task, table, score):
    (tmp_path / "a.csv").write_text(table)
    assert cli("evaluate", "--task", task, "--predictions", tmp_path / "a.csv").json[score] == 75


@pytest.mark.parametrize(
    ("header", "overrides", "task"),
    [
        ("question,answer,label", [], "classify"),
        ("question,sentence,label", [], "classify"),
        ("premise,hypothesis,label", [], "classify"),
        ("質問,回答,正解", [], "classify"),
        ("question1,question2,label", [], "match"),
        ("question,answer,label", ["task=match"], "match"),
    ],
)
def test_two_texts_with_different_roles_keep_their_order(init, tmp_path, header, overrides, task):
    lines = [f"who can mend part {n} of it,we think that shop {n} will,{('no', 'yes')[n % 2]}" for n in range(20)]
    (tmp_path / "a.csv").write_text("\n".join([header, *lines]))
    config, rows, _ = init(tmp_path / "a.csv", *overrides)
    assert config.task == task
    if task == "classify":
        assert (rows[0].text, rows[0].text_pair) == tuple(lines[0].split(",")[:2])


def test_torch_is_not_needed_if_the_model_does_not_depend_on_bf16(init, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gen.models.devices", None)  # importing it then fails
    (tmp_path / "a.jsonl").write_text(jsonl([{"source": "a long text", "target": "text"}]))
    config, _, _ = init(tmp_path / "a.jsonl", "training.minutes=1")
    assert (config.task, config.device) == ("seq2seq", "cpu")


def test_a_subject_line_is_the_target_however_its_column_is_punctuated(cli, tmp_path):
    lines = [
        f"{number},{row['source']} at the desk,{row['target']} {number},Liam" for number, row in enumerate(toy.rows(30))
    ]
    (tmp_path / "tickets.csv").write_text("\n".join(["Ticket #,Msg Body (raw),Subj. line,Agent", *lines]))
    assert 'target: "Subj. line"' in cli("init", tmp_path / "tickets.csv").out


def test_a_first_round_of_labels_with_few_repeats_is_recognised(cli, tmp_path):
    rows = [{"text": row["source"], "label": f"intent_{number % 65}"} for number, row in enumerate(toy.rows(100))]
    assert "task: classify" in cli("init", toy.write_jsonl(tmp_path / "round.jsonl", rows)).out


@pytest.mark.parametrize(
    ("correction", "fields"),
    [
        ("data.fields.label=Team", {"text": "Message", "label": "Team"}),
        ("data.fields.text=Message", {"text": "Message", "label": "Priority"}),
    ],
)
def test_naming_one_column_keeps_the_guess_of_the_others(init, tmp_path, correction, fields):
    rows = [
        {"Message": f"Hello to you all. {text}", "Team": team, "Priority": ("high", "low")[number // 4]}
        for number, (text, team) in enumerate(TICKETS)
    ]
    toy.write_jsonl(tmp_path / "rows.jsonl", rows)
    config, _, _ = init(tmp_path / "rows.jsonl", correction)
    assert (config.task, config.data.fields) == ("classify", fields)


def test_a_guessed_column_that_the_user_gives_to_another_field_is_not_used_twice(cli, tmp_path):
    rows = [{"article": row["source"], "headline": row["target"]} for row in toy.rows(20)]
    toy.write_jsonl(tmp_path / "rows.jsonl", rows)
    result = cli("init", tmp_path / "rows.jsonl", "data.fields.source=headline")
    assert result.status == 2
    assert "data.fields.target=COLUMN" in result.err
