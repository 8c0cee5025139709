"""Time and memory of each reader of labelled files, on a CoNLL file's sentences and on ten times as many.

python benchmarks/readers.py data/conll2003/train.conll
"""

import csv
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measuring import Line, in_fresh_process, peak_gigabytes, print_table, timed

from gen.datasets.reader import RowReader
from gen.io.annotations.conll import as_conll
from gen.io.annotations.label_studio import as_label_studio
from gen.io.annotations.spans import Annotation
from gen.io.annotations.tools import as_doccano
from gen.tasks.loading import bare_task

TOKENS: dict[str, list[list[str]]] = {}


def tokens(row: Annotation) -> list[list[str]]:
    if row.text not in TOKENS:
        TOKENS[row.text] = [line.split("\t") for line in as_conll(row, "en").splitlines() if "\t" in line]
    return TOKENS[row.text]


def spans(row: Annotation) -> list[dict[str, Any]]:
    return [result["value"] for result in as_label_studio(row, {})["predictions"][0]["result"]]


# For each file: its task, and a row with its number as text, as JSON or as the rows of a table.
FILES: dict[str, tuple[str, Callable[[int, Annotation], Any]]] = {
    "columns.conll": ("ner", lambda _, row: "".join(f"{tag}\t{word}\tO\n" for word, tag in tokens(row)) + "\n"),
    "ids.conll": ("ner", lambda number, row: "".join(f"{number}\t{word}\t{tag}\n" for word, tag in tokens(row))),
    "tokens.csv": ("ner", lambda number, row: [[number, *token] for token in tokens(row)]),
    "tokens.jsonl": ("ner", lambda _, row: dict(zip(("tokens", "tags"), zip(*tokens(row), strict=True), strict=True))),
    "label-studio.json": ("ner", lambda _, row: as_label_studio(row, {})),
    "label-studio-min.json": (
        "ner",
        lambda number, row: {"id": number, "annotation_id": 1, "text": row.text, "label": spans(row)},
    ),
    "doccano.jsonl": ("ner", lambda _, row: as_doccano(row, {})),
    "prodigy.jsonl": ("ner", lambda _, row: {"text": row.text, "spans": row.entities, "answer": "accept"}),
    "mrqa.jsonl": ("qa", lambda _, row: {"context": row.text, "qas": [{"question": "Who?", "answers": []}]}),
    "train.en": ("seq2seq", lambda _, row: f"{row.text}\n"),
    "brat.txt": ("ner", lambda _, row: f"{row.text}\n"),
}


def write(path: Path, rows: list[Annotation]) -> None:
    made = [FILES[path.name][1](number, row) for number, row in enumerate(rows)]
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([["sentence_id", "word", "tag"], *(line for each in made for line in each)])
        elif path.suffix == ".json":
            json.dump(made, file)
        else:
            file.writelines(each if isinstance(each, str) else json.dumps(each) + "\n" for each in made)
    if path.suffix == ".en":
        path.with_suffix(".de").write_bytes(path.read_bytes())
    if path.suffix == ".txt":
        lines, at = list[str](), 0
        for row in rows:
            lines += (
                f"T\t{one['label']} {at + one['start']} {at + one['end']}\t{row.text[one['start'] : one['end']]}\n"
                for one in row.entities
            )
            at += len(row.text) + 1
        path.with_suffix(".ann").write_text("".join(lines), encoding="utf-8")


def measure(path: Path) -> tuple[float, float]:
    reader = RowReader(bare_task(FILES[path.name][0]))
    return timed(lambda: sum(1 for _ in reader.file(path)))[0], peak_gigabytes()


def lines(file: str) -> Iterator[Line]:
    read = RowReader(bare_task("ner")).file(Path(file))
    rows = [Annotation(row.text, [span._asdict() for span in row.gold_spans()]) for _, row in read]
    for name in FILES:
        measured = []
        for times in (1, 10):
            with TemporaryDirectory() as folder:
                write(Path(folder, name), rows * times)
                measured.append(in_fresh_process(measure, Path(folder, name)))
        (few, small), (many, large) = measured
        result = f"{many / few:.1f} × the time ({many:.1f} s); {large:.2f} and {small:.2f} GB"
        yield Line(f"reading {10 * len(rows):,} sentences as {name}", f"{len(rows):,}", result)


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
