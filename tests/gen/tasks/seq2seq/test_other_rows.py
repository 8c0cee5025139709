"""Through training and prediction: numbers count by value, and no row gets another row's customer."""

import json
import random

import pytest

import gen
from tests import toy

NUMBER_WORDS = {"two": 2, "six": 6, "seven": 7}
CUSTOMERS = [word.title() for word in toy.WORDS[40:70]]
ENGINES = ["decoding.engine=transformers", "decoding.engine=ctranslate2"]

pytestmark = pytest.mark.slow


def closures(count, seed, fraction_in_words=1.0):
    """The target has in digits the number that the source has in digits or in words."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        word, number = rng.choice(list(NUMBER_WORDS.items()))
        spelled = word if rng.random() < fraction_in_words else number
        rows.append({"source": f"{rng.choice(toy.FILLERS)} blue {spelled}", "target": f"blue {number}"})
    return rows


def replies():
    """Each customer is in four targets and in one source."""
    return [
        {"source": f"red {filler} {'' if turn else name}".strip(), "target": f"green {name} pink"}
        for index, name in enumerate(CUSTOMERS)
        for turn, filler in enumerate(toy.WORDS[index * 4 : index * 4 + 4])
    ]


@pytest.fixture(scope="module")
def run(t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("other_rows")
    settings = toy.settings(t5, folder, closures(200, seed=0, fraction_in_words=0.5) + replies())
    gen.train(settings, ["retrieval.k=3", *toy.QUICK_LEARNING, "training.max_steps=300"])
    return folder / "run"


def explained(cli, run, rows, *overrides):
    stdin = "".join(json.dumps(row) + "\n" for row in rows)
    return cli("generate", "--run", run, "--input=-", "--output=-", "--explain", *overrides, stdin=stdin).rows


@pytest.mark.parametrize("beams", [1, 4])
def test_a_number_word_supports_its_digits(cli, run, beams):
    rows = closures(40, seed=1)
    found = explained(cli, run, rows, f"decoding.num_beams={beams}")
    assert [row["prediction"] for row in found] == [row["target"] for row in rows]
    assert not any(row["warnings"] for row in found)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("k", [0, 3])
def test_another_rows_customer_is_neither_shown_nor_written(cli, run, engine, k):
    asked = [row for row in replies()[:24] if len(row["source"].split()) == 2]
    ungrounded = explained(cli, run, asked, engine, f"retrieval.k={k}", "seq2seq.grounded=false")
    leaking = [row for row in ungrounded if set(row["prediction"].split()) & set(CUSTOMERS)]
    assert leaking
    assert all(row["warnings"] == ["unsupported"] for row in leaking)
    for row in explained(cli, run, asked, engine, f"retrieval.k={k}", "decoding.n_best=2"):
        texts = [row["model_input"], *(alternative["text"] for alternative in row["alternatives"])]
        assert set(" ".join(texts).split()).isdisjoint(CUSTOMERS)
