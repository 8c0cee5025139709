import json
import time
import unicodedata
from urllib.parse import quote

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from gen import GenError
from gen.inference.masked_rows import masked_row
from gen.inference.resumable import ResumableOutput
from gen.io.annotations.spans import Annotation
from gen.io.masking.masker import Masker, Name
from gen.io.masking.text_files import as_text_to_mask, write_masked_folder, write_masked_lines
from gen.io.plain_text import LINE_END
from gen.tasks.loading import bare_task
from tests import toy

TASK = bare_task("ner", ["language=ja"])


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
        ("Ann Lee, ann.lee@x.org, ＬＥＥ, Leeds", [("Ann Lee", "PER", 1)], "[PER], [PER]@x.org, [PER], Leeds"),
        (
            "New York is new. US and us, US",
            [("New York", "LOC", 1), ("US", "LOC", 1)],
            "[LOC] is new. [LOC] and us, [LOC]",
        ),
        ("Isa is a planning.txt, C:\\isa", [("Isa", "PER", 1)], "[PER] is a planning.txt, C:\\[PER]"),
        ("ANN LEE. Lee", [("ANN LEE", "PER", 1)], "[PER]. [PER]"),
        ("Ann Lee: jlee@x.org leeann.txt", [("Ann Lee", "PER", 1)], "[PER]: j[PER]@x.org [PER][PER].txt"),
        ("Smith\xadson, Smith2024 Os-\nlo Oslo", [("Oslo", "LOC", 1)], "Smith\xadson, Smith2024 [LOC]\n[LOC] [LOC]"),
        ("03-1234-5678 or 0312345678", [("0312345678", "TEL", 1)], "[TEL] or [TEL]"),
        ("김철수, 김철수는", [("김철수", "PER", 1)], "[PER], [PER]는"),
        ("ガス ｶﾞｽ カス", [("ガス", "ORG", 1)], "[ORG] [ORG] カス"),
        ("Lee called. We called Lee", [("Lee called", "PER", 0.2)], "[PER]. We called [PER]"),
        ("Bank of Ohio is one of", [("Bank of Ohio", "ORG", 0.9), ("of", "ORG", 0.2)], "[ORG] is one of"),
        ("Ann left. Then Bo", [("Ann", "PER", 0.9), ("Ann left. Then", "PER", 0.2)], "[PER] left. Then Bo"),
        ("Ann\n\nBo left", [("Ann\n\nBo", "PER", 0.9)], "[PER]\n\n[PER] left"),
        ("İ 😀 Oslo OSLO", [("Oslo", "LOC", 1)], "İ 😀 [LOC] [LOC]"),
        (
            "担当は佐藤花子。佐藤さんと林さんは林業",
            [("佐藤花子", "人名", 1), ("林", "人名", 1)],
            "担当は[人名]。[人名]さんと[人名]さんは林業",
        ),
    ],
)
def test_found_names_and_their_other_occurrences_are_masked_and_nothing_else(text, found, masked):
    assert masked_row(TASK, {"text": text}, annotation(text, *found)) == {"text": masked}


NAMES = [["José", "Müller"], ["New", "York"], ["Ann", "Lee"], ["ガス", "佐藤"], ["김철수", "박"]]
SPELLINGS = [
    str,
    str.upper,
    str.lower,
    lambda word: unicodedata.normalize("NFD", word),
    lambda word: quote(unicodedata.normalize("NFD", word)),
    lambda word: json.dumps(word)[1:-1],
    "\xad".join,
    "\u200b".join,
    "\u200d".join,
    lambda word: "".join(chr(ord(letter) + 0xFEE0) if letter.isascii() else letter for letter in word),
]
GAPS = ["", " ", "  ", "\t", "\xa0", "\u3000", "_", "-", ".", "+", "%20", "&nbsp;", "\u200b", "\r\n", "\n\n"]
AROUND = [("", ""), ("to ", ".\n\n"), ("x_", "2024.txt"), ("<", "@b.org>"), ("😀\t", "へ"), ("/a?q=", "%2C")]


@for_all(
    name=st.sampled_from(NAMES),
    as_found=st.sampled_from([SPELLINGS[0], SPELLINGS[3], SPELLINGS[6]]),
    copies=st.lists(st.tuples(*map(st.sampled_from, (SPELLINGS, GAPS, AROUND))), max_size=6),
)
def test_no_spelling_of_a_name_is_left_and_every_other_character_is(name, as_found, copies):
    found = " ".join(map(as_found, name))
    text = found
    expected = "[X]"
    for spell, gap, (before, after) in copies:
        text += f"; {before}{gap.join(map(spell, name))}{after}"
        expected += f"; {before}[X]{f'{gap}[X]' if gap.endswith(chr(10)) else ''}{after}"
    fields = {"text": text, "file": text, "more": {text: [text]}, f"{text}!": 1}
    assert masked_row(TASK, fields, annotation(text, (found, "X", 0.9))) == {
        "text": expected,
        "file": expected,
        "more": {expected: [expected]},
        f"{expected}!": 1,
    }


def test_keys_stay_distinct_and_a_tables_header_stays():
    fields = {"text": "Ann, Bo", "Ann": 1, "Bo": 2, "[PER]": 3}
    given = annotation("Ann, Bo", ("Ann", "PER", 1), ("Bo", "PER", 1))
    assert masked_row(TASK, fields, given) == {"text": "[PER], [PER]", "[PER] (2)": 1, "[PER] (3)": 2, "[PER]": 3}
    assert list(masked_row(TASK, fields, given, is_table=True)) == list(fields)


def test_a_chain_of_weak_spans_does_not_swallow_a_passage():
    text = "Ann Lee left early that day. Then we paid the bill.\n\nNobody came back until Bo rang"
    words = text.split(" ")
    chain = [(" ".join(words[first : first + 3]), "ORG", 0.2 - first / 1000) for first in range(len(words) - 2)]
    given = annotation(text, ("Ann Lee", "PER", 0.9), *chain, ("Bo", "PER", 0.11))
    assert masked_row(TASK, {"text": text}, given)["text"] == (
        "[PER] that day. Then we paid the bill.\n\nNobody came back until [PER] rang"
    )


def test_time_does_not_grow_with_the_names_times_the_text():
    def seconds(count):
        names = [Name(f"Ann {number}", "ORG", 1) for number in range(count)]
        start = time.process_time()
        masked = Masker(names, "en").masked_value([" ".join(name.text for name in names), *[["a"]] * count])
        assert "Ann" not in masked[0]
        return time.process_time() - start

    assert seconds(4000) < 30 * seconds(400)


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
    lines += [annotation("New York", ("New York", "LOC", 1)), annotation("to New"), annotation("York")]
    rows = [as_text_to_mask(line, {LINE_END: "\n"}, "en") for line in lines]
    with (tmp_path / "out.txt").open("wb") as file:
        write_masked_lines(lambda: rows, file)
    assert (tmp_path / "out.txt").read_text() == "[PER] and Bo\n[PER] or [PER]\n[LOC]\nto [LOC]\n[LOC]\n"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in files}


def test_a_folder_gets_masked_and_distinct_names_or_is_not_written(tmp_path):
    files = {
        "Ann_Lee.txt": annotation("Ann Lee\r\n\r\nleft", ("Ann Lee", "PER", 0.9)),
        "bo.txt.gz": annotation("Bo", ("Bo", "PER", 0.2)),
        "leenotes/a.txt": annotation("nothing"),
        "Oslo/oslo.TXT": annotation("Oslo", ("Oslo", "A/B", 0.2)),
        "Oslo/z": annotation(""),
    }
    rows = [as_text_to_mask(found, {"file": name}, "en") for name, found in files.items()]
    write_masked_folder(lambda: rows, tmp_path / "out")
    with pytest.raises(GenError, match="cannot write to"):
        write_masked_folder(lambda: [*rows, rows[0] | {"file": "x" * 300}], tmp_path / "failed")
    assert contents(tmp_path) == {
        "out/[PER].txt": "[PER]\r\n\r\nleft",
        "out/[PER] (2).txt": "[PER]",
        "out/[PER]notes/a.txt": "nothing",
        "out/[A_B]/[A_B].TXT": "[A/B]",
        "out/[A_B]/z": "",
    }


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
    (notes := tmp_path / "notes").mkdir()
    (notes / f"{row['text']}.txt").write_text(row["text"])
    assert cli(*command, "--input", notes, "--output", f"{tmp_path}/new/safe/").status == 0
    assert contents(tmp_path / "new") == {f"safe/{masked}.txt": masked}
    assert "is not empty" in cli(*command, "--input", notes, "--output", tmp_path / "new", "--overwrite").error
    assert "the folder that is read" in cli(*command, "--input", notes, "--output", notes / "safe").error
    for job in (["generate"], ["pick", "--count=1"]):
        assert "ends in a slash" in cli(*job, "--run", run, "--input", notes, "--output", f"{tmp_path}/rows/").error
    streams = ["--input=-", "--output=-"]
    assert cli(*command, *streams, stdin=json.dumps(row)).rows == [{"text": masked, "warnings": []}]
    assert cli(*command, *streams, "ner.threshold=0.9999999", stdin=json.dumps(row)).rows[0]["text"] != masked
    assert "--explain would show" in cli(*command, *streams, "--explain").error
    assert "is not for the task qa" in cli("generate", "--run", run_of("qa")[0], *command[3:], *streams).error


@pytest.mark.parametrize("output", ["masked.txt", "masked/", "masked.xlsx", "masked.jsonl"])
def test_an_interrupted_job_leaves_no_name_beside_its_output(cli, run_of, tmp_path, monkeypatch, output):
    run, rows = run_of("ner")
    row = next(row for row in rows if row["entities"])
    name = row["text"][row["entities"][0]["start"] : row["entities"][0]["end"]]
    for folder in ("notes", "shared"):
        (tmp_path / folder).mkdir()
    (tmp_path / "notes/one.txt").write_text(row["text"])
    append = ResumableOutput.append

    def append_and_fail(self, *arguments):
        append(self, *arguments)
        raise GenError("interrupted.")

    monkeypatch.setattr(ResumableOutput, "append", append_and_fail)
    files = ["--input", tmp_path / "notes", "--output", f"{tmp_path}/shared/{output}"]
    assert "interrupted" in cli("generate", "--run", run, *files, "--output-format=masked").error
    assert not [path for path in (tmp_path / "shared").rglob("*") if name.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("髙橋", "髙橋様と高橋様", "[人名]様と[人名]様"),
        ("渡辺", "渡邊と渡邉", "[人名]と[人名]"),
        ("山田太郎", "ヤマダタロウ、ﾔﾏﾀﾞ ﾀﾛｳ、ヤマダ様", "[人名]、[人名]、[人名]様"),
        ("森", "森のメモリ", "[人名]のメモリ"),
    ],
)
def test_variant_kanji_and_the_readings_of_a_person_are_masked(name, text, expected):
    assert Masker([Name(name, "人名", 0.9)], "ja").masked(text) == expected
