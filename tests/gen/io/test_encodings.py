"""An encoding is given for a file, and no other file inherits it."""

import json

import pytest

import gen
from tests import toy

TABLE = "source,target,note\nbal,red,crème\n"


@pytest.fixture
def files(tmp_path, config_file):
    for name, encoding in (("old.csv", "cp1252"), ("new.csv", "utf-8")):
        (tmp_path / name).write_text(TABLE, encoding=encoding)
    config = json.loads(config_file.read_text())
    config["data"] |= {"train": str(tmp_path / "old.csv"), "encoding": "cp1252"}
    config_file.write_text(json.dumps(config))
    return tmp_path / "old.csv", tmp_path / "new.csv"


@pytest.mark.parametrize("command", ["generate", "retrieve"])
def test_an_input_is_utf8_unless_its_own_command_says_otherwise(cli, files, config_file, tmp_path, command):
    gen.train(config_file)
    start = [command, *(["--run", tmp_path / "run"] if command == "generate" else ["--config", config_file])]
    old, new = ([*start, "--input", file, "--output=-"] for file in files)
    assert cli(*new).rows[0]["note"] == cli(*old, "data.encoding=cp1252").rows[0]["note"] == "crème"


def test_each_file_of_a_config_may_have_its_own(cli, files, config_file):
    old, new = files
    overrides = [f"data.train=[{old}, {new}]", f"data.encoding={{{old}: cp1252}}"]
    rows = cli("retrieve", "--config", config_file, "--output=-", *overrides).rows
    assert [row["note"] for row in rows] == ["crème"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv"])
@pytest.mark.parametrize("skip", [[], ["--skip-bad-rows"]])
def test_excels_unicode_text_is_named_and_the_remedy_works(cli, run_folder, tmp_path, name, skip):
    (path := tmp_path / name).write_text("source\tnote\r\nbal\t東京\r\n", encoding="utf-16")
    generate = ["generate", "--run", run_folder, "--input", path, "--output", tmp_path / "out.jsonl", *skip]
    for error in (cli(*generate).error, cli("init", path).error):
        assert all(words in error for words in ("but UTF-16", "data.encoding=utf-16", "data.format=tsv"))
        assert "--skip-bad-rows" not in error
    assert cli(*generate, "data.encoding=utf-16", "data.format=tsv").status == 0
    assert toy.read_jsonl(tmp_path / "out.jsonl")[0]["note"] == "東京"
