import json

import pytest

from gen.inference.masked_rows import masked_row
from gen.io.annotations.masking import Masker, as_masked_line, spans_in, write_masked_lines
from gen.io.annotations.spans import Annotation
from gen.io.plain_text import LINE_END
from gen.tasks.loading import bare_task
from tests import toy


def annotation(text, *found):
    """`found` has the text, the label and the score of each entity, which is at its first occurrence."""
    places = [{"start": text.index(name), "end": text.index(name) + len(name)} for name, _, _ in found]
    keys = ("text", "label", "score")
    return Annotation(
        text, [place | dict(zip(keys, entity, strict=True)) for place, entity in zip(places, found, strict=True)]
    )


@pytest.mark.parametrize(
    ("text", "found", "masked"),
    [
        ("Ann flew\tto  Oslo.\n\n", [("Ann", "PER", 1), ("Oslo", "LOC", 1)], "[PER] flew\tto  [LOC].\n\n"),
        ("Ann Lee Jr left", [("Ann Lee", "PER", 0.3), ("Lee Jr", "ORG", 0.6)], "[ORG] left"),
        ("Ann Lee, ann.lee@x.org, ＬＥＥ, Leeds", [("Ann Lee", "PER", 1)], "[PER], [PER].[PER]@x.org, [PER], Leeds"),
        (
            "New York is new. US and us, US",
            [("New York", "LOC", 1), ("US", "LOC", 1)],
            "[LOC] is new. [LOC] and us, [LOC]",
        ),
        ("İ 😀 Oslo OSLO", [("Oslo", "LOC", 1)], "İ 😀 [LOC] [LOC]"),
        (
            "担当は佐藤花子。佐藤さんと林さんは林業",
            [("佐藤花子", "人名", 1), ("林", "人名", 1)],
            "担当は[人名]。[人名]さんと[人名]さんは林業",
        ),
    ],
)
def test_found_names_and_their_other_occurrences_are_masked_and_nothing_else(text, found, masked):
    given = annotation(text, *found)
    assert Masker.of(given, "ja").masked(text, spans_in(text, given)) == masked


def test_no_field_of_a_row_keeps_a_copy_of_a_masked_name():
    task = bare_task("ner", ['data.templates.text="{title}: {body}"'])
    given = annotation("To Ann: Lee Co paid 7", ("Ann: Lee Co", "ORG", 1), ("7", "SUM", 1))
    fields = {"id": 7, "title": "To Ann", "body": "Lee Co paid 7", "label": "paid", "entities": [[3, 6, "PER"]]}
    fields |= {"tokens": ["To", "Ann"], "about": {"sum": 7, "pages": 2}}
    assert masked_row(task, fields, given) == {
        "id": 7,
        "title": "To [ORG]",
        "body": "[ORG] paid [SUM]",
        "label": "paid",
        "tokens": ["To", "[ORG]"],
        "about": {"sum": "[SUM]", "pages": 2},
    }


def test_a_confident_name_is_masked_on_every_line_of_its_file(tmp_path):
    lines = [annotation("Per and Bo"), annotation("Per or Bo", ("Per", "PER", 0.9), ("Bo", "PER", 0.2))]
    rows = [as_masked_line(line, {LINE_END: "\n"}, "en") for line in lines]
    with (tmp_path / "out.txt").open("wb") as file:
        write_masked_lines(lambda: rows, file)
    assert (tmp_path / "out.txt").read_text() == "[PER] and Bo\n[PER] or [PER]\n"


@pytest.mark.slow
def test_a_run_masks_a_text_file_and_rows(cli, run_of, tmp_path):
    run, _ = run_of("ner")
    row = next(row for row in toy.entity_rows(20) if len(row["entities"]) == 2)
    masked = row["text"]
    for entity in reversed(row["entities"]):
        masked = f"{masked[: entity['start']]}[{entity['label']}]{masked[entity['end'] :]}"
    layout = "\ufeff{0}\r\n\r\n  \n{0}"
    (tmp_path / "in.txt").write_bytes(layout.format(row["text"]).encode())
    command = ["generate", "--run", run, "--output-format=masked"]
    assert cli(*command, "--input", tmp_path / "in.txt", "--output", tmp_path / "out.txt").status == 0
    assert (tmp_path / "out.txt").read_bytes().decode() == layout.format(masked)
    streams = ["--input=-", "--output=-"]
    assert cli(*command, *streams, stdin=json.dumps(row)).rows == [{"text": masked, "warnings": []}]
    assert cli(*command, *streams, "ner.threshold=0.9999999", stdin=json.dumps(row)).rows[0]["text"] != masked
    assert "--explain would show" in cli(*command, *streams, "--explain").error
    assert "is not for the task qa" in cli("generate", "--run", run_of("qa")[0], *command[3:], *streams).error
