"""A file is protected because a reader opens it or a config names it, and not because a command lists it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gen
from gen.io.annotations.brat import read_brat
from gen.io.files import Files
from gen.io.formats import FORMATS
from gen.io.output import write_rows, write_text
from gen.io.parallel import read_parallel
from gen.io.records import BadRows, DataFile, Flags
from gen.tasks.loading import load_config
from tests import toy

OVERWRITE = Flags(overwrite=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_parallel(stem, endings=("en", "ja")):
    for ending, field in zip(endings, ("source", "target"), strict=True):
        Path(f"{stem}.{ending}").write_text("".join(row[field] + "\n" for row in toy.rows(12)))


def write_brat(folder):
    Path(folder).mkdir()
    for name in ("a", "b"):
        Path(folder, f"{name}.txt").write_text("Ann flew")
        Path(folder, f"{name}.ann").write_text("T1\tPER 0 3\tAnn\n")


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("link", [None, os.link, os.symlink], ids=["name", "hard link", "symbolic link"])
@pytest.mark.parametrize("command", ["generate", "retrieve", "init"])
def test_the_references_beside_an_input_are_never_the_output(cli, run_folder, config_file, command, link):
    write_parallel("test")
    output = "test.ja"
    if link:
        output = "out.jsonl"
        link("test.ja", output)
    arguments = {
        "generate": ["--run", run_folder, "--input", "test.en"],
        "retrieve": ["--config", config_file, "--input", "test.en"],
        "init": ["test.en"],
    }
    before = snapshot()
    error = cli(command, *arguments[command], "--output", output, "--overwrite").error
    is_refused_by_name = command == "retrieve" and not link
    assert ("lines of plain text" if is_refused_by_name else "is also an input") in error
    assert snapshot() == before


@pytest.mark.parametrize("skip", [[], ["--skip-bad-rows"]])
@pytest.mark.parametrize(("input", "output"), [("docs", "docs/b.txt"), ("docs/b.ann", "docs/b.txt")])
def test_the_texts_of_brat_are_never_the_output(cli, run_of, input, output, skip):
    write_brat("docs")
    before = snapshot()
    result = cli("generate", "--run", run_of("ner")[0], "--input", input, "--output", output, "--overwrite", *skip)
    assert "is also an input" in result.error
    assert snapshot() == before


@pytest.mark.parametrize("output", ["test.src", "test.tgt", "docs/a.txt", "config.yaml"])
def test_what_a_config_names_is_protected_though_it_is_not_read(cli, config_file, output):
    write_parallel("test", ("src", "tgt"))
    write_brat("docs")
    Path("link.jsonl").symlink_to(output)
    before = snapshot()
    named = ["data.test=test.src", "data.dev=docs"]
    result = cli("retrieve", "--config", config_file, *named, "--output=link.jsonl", "--overwrite")
    assert "is also an input" in result.error
    assert snapshot() == before


@pytest.mark.parametrize("output", ["dev.en", "dev.ja", "test.ja"])
def test_what_init_lists_is_protected_with_its_partner(cli, output):
    for split in ("train", "dev", "test"):
        write_parallel(split)
    before = snapshot()
    assert "is also an input" in cli("init", "train.en", "--output", output, "--overwrite").error
    assert snapshot() == before


@pytest.fixture
def readers(config_file):
    """For each file, a function that opens it."""
    write_parallel("test")
    write_brat("docs")
    for name in ("a.jsonl", "a.csv", "a.xlsx", "a.parquet"):
        write_rows(Path(name), [toy.rows(2)])

    def reader(read, name):
        return lambda: list(read(DataFile(Path(name))))

    return {
        **{f"a.{name}": reader(FORMATS[name].read, f"a.{name}") for name in ("jsonl", "csv", "xlsx", "parquet")},
        "test.ja": reader(read_parallel, "test.en"),
        "docs/a.ann": reader(read_brat, "docs"),
        "docs/a.txt": reader(read_brat, "docs"),
        "config.yaml": lambda: load_config(config_file),
    }


def test_every_reader_protects_its_file_in_either_order_and_only_within_the_command(readers):
    for name, read in readers.items():
        with Files(OVERWRITE) as files:
            read()
            with pytest.raises(gen.GenError, match="is also an input"):
                files.claim(Path(name), "--output")
        with pytest.raises(gen.GenError, match="is also an input"), Files(OVERWRITE) as files:
            files.claim(Path(name), "--output")
            read()
        read()
        with Files(OVERWRITE) as files:
            files.claim(Path(name), "--output")


def test_a_file_that_another_thread_opens_is_protected():
    write_parallel("test")
    with Files(OVERWRITE) as files, ThreadPoolExecutor(1) as thread:
        rows = BadRows().without(read_parallel(DataFile(Path("test.en"))))
        assert len(thread.submit(list, rows).result()) == 12
        with pytest.raises(gen.GenError, match="is also an input"):
            files.claim(Path("test.ja"), "--output")


def test_nothing_is_written_after_a_refusal_that_a_reader_caught(readers):
    before = snapshot()
    with Files(OVERWRITE) as files:
        files.claim(Path("a.csv"), "--output")
        with pytest.raises(gen.GenError):
            readers["a.csv"]()
        with pytest.raises(gen.GenError, match="is also an input"):
            write_text(Path("a.csv"), "new")
    assert snapshot() == before


@pytest.mark.parametrize("name", [".o.jsonl.lock", ".o.jsonl.bad-rows.jsonl.partial", "o.jsonl.bad-rows.jsonl"])
@pytest.mark.parametrize("skip", [[], ["--skip-bad-rows"]])
def test_an_input_with_the_name_of_a_working_file_is_not_removed(cli, config_file, name, skip):
    toy.write_jsonl(Path(name), toy.rows(3))
    cli("retrieve", "--config", config_file, "--input", name, "--output=o.jsonl", "--overwrite", *skip)
    assert toy.read_jsonl(Path(name)) == toy.rows(3)


def test_an_unfinished_partner_is_not_read(cli, config_file):
    write_parallel("test")
    Path(".test.ja.journal").write_text("{}")
    assert "has not finished" in cli("retrieve", "--config", config_file, "--input=test.en", "--output=-").error


def test_a_refusal_lists_every_file_in_the_way(cli, config_file):
    toy.write_jsonl(Path("people.jsonl"), toy.people(9)[0])
    names = ["o.jsonl", "o.jsonl.bad-rows.jsonl", "page.html", "pairs.csv"]
    for name in names:
        Path(name).write_text(json.dumps({"earlier": "work"}))
    error = cli("dedupe", "--input=people.jsonl", "--output=o.jsonl", "--report=page.html", "--pairs=pairs.csv").error
    assert [name for name in names if f" {name} " in error] == names
    error = cli("retrieve", "--config", config_file, "--output=o.jsonl", "--skip-bad-rows").error
    assert [name for name in names if f" {name} " in error] == names[:2]
