import gc
import io
import json
import os
import shutil
import sys
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pytest
from hypothesis import settings

import gen
from gen.cli import main
from gen.config.server import CREDENTIALS, URL
from tests import toy
from tests.search_server.proxy import Proxy

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        for variable in (URL, *CREDENTIALS.values()):
            patch.delenv(variable, raising=False)
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Each training collects twice, and to walk all that has been imported takes longer than a tiny training."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["opensearch", "elasticsearch"])
def server(request):
    """A real one, behind a proxy. The test's indexes start with `prefix`, and are deleted after it."""
    own = os.environ.get(f"GEN_TEST_{request.param.upper()}_URL")
    if not (upstream := own or os.environ.get("GEN_TEST_OPENSEARCH_URL")):
        pytest.skip("no search server: `make test-server` starts one, or set GEN_TEST_OPENSEARCH_URL")
    with Proxy(upstream, disguise=not own) as proxy:
        proxy.backend, proxy.prefix = request.param, f"gen-test-{uuid4().hex[:8]}"
        settings = {"backend": proxy.backend, "url": proxy.url, "index_prefix": proxy.prefix}
        proxy.overrides = [f"retrieval.{key}={value}" for key, value in settings.items()]
        yield proxy
        for name in proxy.ask("GET", f"/{proxy.prefix}*"):
            proxy.ask("DELETE", f"/{name}")


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    return toy.save_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    return toy.save_bart(tmp_path_factory.mktemp("bart"))


@pytest.fixture(scope="session", params=["t5", "bart"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def config(t5, tmp_path):
    return toy.settings(t5, tmp_path)


@pytest.fixture
def config_file(config, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(json.dumps(config))
    return path


@pytest.fixture(scope="session")
def run_folder(t5, tmp_path_factory):
    """A finished run with k=2, whose files say `article` and `headline`. Tests must not change it."""
    folder = tmp_path_factory.mktemp("finished")
    rows = [{"article": row["source"], "headline": row["target"]} for row in toy.rows(400)]
    overrides = ["data.fields={source: article, target: headline}", "retrieval.k=2", *toy.QUICK_LEARNING]
    gen.train(toy.settings(t5, folder, rows), overrides)
    return folder / "run"


@pytest.fixture(scope="session")
def match_run(t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("match")
    config = toy.settings(t5, folder, toy.pair_rows(600)) | {"task": "match", "lengths": {}}
    learning = "training={max_steps: 300, batch_size: 16, learning_rate: 3e-3, dropout: 0, bf16: false}"
    gen.train(config, [learning, "data.hold_out=0.2", "match.question=red"])
    return folder / "run"


@pytest.fixture(scope="session")
def run_of(released, t5, tmp_path_factory):
    """A finished run of each task that has learned its toy rows, and some rows for it. Tests must not change it."""

    @cache
    def of(task):
        if task == "extract":
            folder = tmp_path_factory.mktemp(task)
            config = toy.record_settings(toy.save_bert(tmp_path_factory.mktemp("bert")), folder, toy.record_rows(400))
            gen.train(
                config,
                ["training={max_steps: 150, batch_size: 16, learning_rate: 0.01, bf16: false}", "data.hold_out=0.2"],
            )
            return folder / "run", toy.record_rows(8, seed=1)
        if task != "classify":
            return released / task / "run", json.loads((released / task / "expected.json").read_bytes())["rows"]
        config = toy.settings(t5, folder := tmp_path_factory.mktemp(task), toy.labelled_rows(60)) | {"task": task}
        gen.train(config, ["training.max_steps=15"])
        return folder / "run", toy.labelled_rows(8, seed=1)

    return of


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """A function that gives the folder of what a release stored, with its manual. Tests must not change it."""

    @cache
    def of(commit):
        with tarfile.open(Path(__file__).parent / f"release/{commit}.tar.xz") as archive:
            archive.extractall(folder := tmp_path_factory.mktemp(commit), filter="data")
        return folder

    return of


@pytest.fixture(scope="session")
def released(unpacked):
    return unpacked("3701067")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no browser: install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic", "--no-proxy-server"])


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.split("\n") if line]

    def neighbours(self, field="row"):
        return [[neighbour[field] for neighbour in row["neighbours"]] for row in self.rows]

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        assert self.status == 2
        return self.err[self.err.index("error: ") :]


@pytest.fixture
def cli(monkeypatch, capsys):
    """The `gen` command, in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["gen", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capsys.readouterr())

    return run
