from pathlib import Path

import pytest

from tests import toy


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dedupe(cli):
    def run(rows, *more):
        return cli("dedupe", "--input", toy.write_jsonl(Path("in.jsonl"), rows), "--output=-", *more)

    return run
