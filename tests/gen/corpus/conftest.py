import json

import pytest


@pytest.fixture
def retrieve(cli, config_file):
    """`gen retrieve` with k=3, for the given rows or else for the training rows."""

    def run(*overrides, rows=None):
        given = [] if rows is None else ["--input=-"]
        lines = "\n".join(map(json.dumps, rows or []))
        return cli("retrieve", "--config", config_file, "--output=-", *given, "retrieval.k=3", *overrides, stdin=lines)

    return run


@pytest.fixture
def explain(cli, tmp_path):
    def run(rows, *overrides, run=tmp_path / "run"):
        lines = "\n".join(map(json.dumps, rows))
        return cli("generate", "--run", run, "--input=-", "--output=-", "--explain", *overrides, stdin=lines)

    return run
