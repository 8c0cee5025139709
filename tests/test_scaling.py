"""Work grows no faster than the rows. It is counted in function calls, which do not depend on the machine's load."""

import csv
import json
from cProfile import Profile

import pytest

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task
from tests import toy

WORDS = ["Ada", "saw", "Rome"]
TAGS = ["B-PER", "O", "B-LOC"]
TEXT = " ".join(WORDS)
SPANS = [(0, 3, "PER"), (8, 12, "LOC")]
TOKENS = list(zip(WORDS, TAGS, strict=True))
VALUES = [{"start": start, "end": end, "text": TEXT[start:end], "labels": [label]} for start, end, label in SPANS]
RESULTS = [{"type": "labels", "from_name": "label", "to_name": "text", "value": value} for value in VALUES]

# For each file: its task, and one numbered row as text, as JSON or as the lines of a table.
LAYOUTS = {
    "columns.conll": ("ner", lambda _: "".join(f"{word}\t{tag}\n" for word, tag in TOKENS) + "\n"),
    "ids.conll": ("ner", lambda number: "".join(f"{number}\t{word}\t{tag}\n" for word, tag in TOKENS)),
    "tokens.csv": ("ner", lambda number: [[number, *token] for token in TOKENS]),
    "tokens.jsonl": ("ner", lambda _: {"tokens": WORDS, "tags": TAGS}),
    "label-studio.json": ("ner", lambda _: {"data": {"text": TEXT}, "annotations": [{"result": RESULTS}]}),
    "label-studio-min.json": ("ner", lambda number: {"id": number, "annotation_id": 1, "text": TEXT, "label": VALUES}),
    "doccano.jsonl": ("ner", lambda _: {"text": TEXT, "label": SPANS}),
    "prodigy.jsonl": ("ner", lambda _: {"text": TEXT, "spans": SPANS, "answer": "accept"}),
    "mrqa.jsonl": ("qa", lambda _: {"context": TEXT, "qas": [{"question": "Who?", "answers": ["Ada"]}]}),
    "train.en": ("seq2seq", lambda _: f"{TEXT}\n"),
    "brat.txt": ("ner", lambda _: f"{TEXT}\n"),
}


def calls_of(work, *arguments):
    with Profile() as profile:
        work(*arguments)
    return sum(entry.callcount for entry in profile.getstats())


def write(path, count):
    rows = list(map(LAYOUTS[path.name][1], range(count)))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([["sentence_id", "word", "tag"], *(line for row in rows for line in row)])
        elif path.suffix == ".json":
            json.dump(rows, file)
        else:
            file.writelines(row if isinstance(row, str) else json.dumps(row) + "\n" for row in rows)
    if path.suffix == ".en":
        path.with_suffix(".de").write_bytes(path.read_bytes())
    if path.suffix == ".txt":
        starts = range(0, count * len(rows[0]), len(rows[0]))
        path.with_suffix(".ann").write_text("".join(f"T{start}\tPER {start} {start + 3}\tAda\n" for start in starts))


@pytest.mark.parametrize("name", LAYOUTS)
def test_reading_five_times_the_rows_takes_five_times_the_work(tmp_path, name):
    reader = RowReader(bare_task(LAYOUTS[name][0]))
    calls = []
    for count in (60, 60, 300):  # the first warms the caches
        write(tmp_path / name, count)
        rows = []
        calls.append(calls_of(lambda rows=rows: rows.extend(reader.file(tmp_path / name))))
        assert sum(row.gold_text().count("Ada") for _, row in rows) == count
    assert 2 * calls[1] < calls[2] < 6 * calls[1]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["seq2seq", "ner"])
def test_predicting_five_times_the_rows_takes_at_most_five_times_the_work(run_of, task):
    folder, rows = run_of(task)
    run = gen.load(folder)
    run.predict(rows)
    few, many = (calls_of(run.predict, (rows * count)[:count]) for count in (30, 150))
    assert many < 6 * few


@pytest.mark.slow
@pytest.mark.parametrize("shared", [{}, {"name": "balban bardas"}], ids=["usual", "one name in half of the rows"])
def test_deduplicating_five_times_the_rows_takes_at_most_five_times_the_work(shared):
    table, _ = toy.people(500)
    table[::2] = [row | shared for row in table[::2]]
    gen.dedupe(table[:20])
    few, many = (calls_of(gen.dedupe, table[:count]) for count in (100, 500))
    assert many < 6 * few
