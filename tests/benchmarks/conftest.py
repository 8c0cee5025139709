import sys

import pytest

from tests import toy
from tests.manual import ROOT

# The benchmarks are scripts, which import each other by their bare names.
sys.path.append(str(ROOT / "benchmarks"))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def corpus_for():
    """Return a function that makes the reader and the metric of a task."""
    from internals import Corpus

    overrides = {"extract": ["extract.fields=place"]}
    return lambda task: Corpus(
        {"task": task, "model": "", "output": "", "data": {"train": ""}}, overrides.get(task, ())
    )
