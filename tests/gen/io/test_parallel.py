"""An output that is named like parallel text is plain lines, or is refused."""

import gzip
import io
import json
from pathlib import Path

import pytest

import gen
from gen.io import parallel
from tests import toy

SOURCES = ["", *(row["source"] for row in toy.rows(3)), " ", "bal ban bar", "", ""]


@pytest.fixture
def generate(cli, run_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("new.en", "new.src", "new.source"):
        Path(name).write_text("".join(source + "\n" for source in SOURCES))
    return lambda *more: cli("generate", "--run", run_folder, *more)


@pytest.fixture(scope="module")
def expected(run_folder):
    return "".join(prediction + "\n" for prediction in gen.load(run_folder).predict(SOURCES))


@pytest.mark.parametrize(
    ("input", "output"),
    [("new.en", "new.de"), ("new.en", "new.pt-BR.gz"), ("new.src", "new.tgt"), ("new.source", "new.target")],
)
def test_each_input_line_gets_one_line_of_text(generate, expected, input, output):
    assert generate("--input", input, "--output", output).status == 0
    unpacked = gzip.decompress if output.endswith(".gz") else bytes
    assert unpacked(Path(output).read_bytes()).decode() == expected


def test_lines_that_are_blank_in_the_references_too_stay_aligned(generate, expected):
    Path("new.ja").write_text(Path("new.en").read_text())
    assert generate("--input=new.en", "--output=hypotheses.ja").status == 0
    assert Path("hypotheses.ja").read_text() == expected


def test_each_row_of_another_format_gets_one_line(generate, expected):
    toy.write_jsonl(Path("in.jsonl"), [{"source": source} for source in SOURCES])
    assert generate("--input=in.jsonl", "--output=out.de").status == 0
    assert Path("out.de").read_text() == expected


def test_a_line_break_in_a_prediction_shifts_no_line(capsys):
    file = io.BytesIO()
    parallel.write_lines(lambda: [{"prediction": "a\r\nb\u2028c"}, {"prediction": ""}], file)
    assert file.getvalue().decode() == "a b\u2028c\n\n"
    assert "1 prediction has line breaks" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--explain", "--skip-bad-rows", "decoding.n_best=1"])
def test_what_plain_lines_cannot_hold_is_refused(generate, option):
    assert ".jsonl" in generate("--input=new.en", "--output=new.de", option).error
    assert not Path("new.de").exists()


def test_rows_that_are_not_text_are_refused(cli, generate, run_of, config_file):
    toy.write_jsonl(Path("in.jsonl"), [{"source": "bal", "text": "bal"}])
    for command in (["generate", "--run", run_of("ner")[0]], ["retrieve", "--config", config_file], ["dedupe"]):
        assert "lines of plain text" in cli(*command, "--input=in.jsonl", "--output=new.de").error
    assert not Path("new.de").exists()


@pytest.mark.parametrize("added", [{"prediction": "bal"}, {"neighbours": []}])
def test_json_rows_of_an_earlier_release_are_not_read_as_targets(cli, generate, run_folder, added):
    toy.write_jsonl(Path("new.de"), [{"source": source.strip()} | added for source in SOURCES])
    error = cli("evaluate", "--run", run_folder, "--input=new.en", "--skip-bad-rows").error
    assert "new.de, line 1" in error
    assert ".jsonl" in error


def test_targets_may_be_json(tmp_path):
    target = json.dumps({"prediction": "rain", "city": "Oslo"})
    (tmp_path / "a.src").write_text("It will rain in Oslo\n")
    (tmp_path / "a.tgt").write_text(target + "\n")
    (record,) = toy.records(parallel.read_parallel, tmp_path / "a.src")
    assert record.fields["target"] == target
