"""The search and the scores on ONNX Runtime, against transformers."""

import pytest

import gen
from gen.decoding.engines.onnx import decoders
from gen.decoding.generator import Job
from gen.types import Prompt
from tests import toy

SOURCES = [row["source"] for row in toy.rows(5, seed=3)]
SEARCHES = [
    "num_beams: 1, no_repeat_ngram_size: 1",
    "num_beams: 3, length_penalty: 2.0, min_new_tokens: 3",
    "num_beams: 3, early_stopping: true, no_repeat_ngram_size: 2, max_new_tokens: 3",
    "num_beams: 2, early_stopping: never, renormalize_logits: false, suppress_tokens: [5, 6, 7]",
]


def generators(folder, search="num_beams: 1"):
    settings = (
        f"decoding={{engine: {engine}, precision: fp32, {search}}}" for engine in ("onnxruntime", "transformers")
    )
    return [gen.load(folder, [setting])._predictor.generator for setting in settings]


def inputs_of(generator):
    return generator.encode(list(map(Prompt, SOURCES)), Job())


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_finds_the_same_beams_also_within_a_limit(run_folder, search):
    found = []
    for generator in generators(run_folder, search):
        inputs = inputs_of(generator)
        limits = [lambda text, limit=limit: len(text) <= limit for limit in (3, 7, 11)]
        within = generator.generate_within(inputs[:3], Job(), limits)
        found.append([*generator.generate(inputs, Job(), 3), *(hypotheses[:2] for hypotheses in within)])
    assert found[0] == toy.about(found[1])
    assert len({hypotheses[0].text for hypotheses in found[0]}) > 3


@pytest.mark.parametrize("kept_nodes", [2048, 4])
def test_candidates_get_the_same_scores_however_few_nodes_are_kept(run_folder, kept_nodes, monkeypatch):
    candidates = ["bal", "bal ban", "bal bar bas", "ben bel"]
    fast, plain = generators(run_folder)
    monkeypatch.setattr(decoders, "KEPT_NODES", kept_nodes)
    expected = plain.score(inputs_of(plain), candidates, Job())
    assert fast.score(inputs_of(fast), candidates, Job()) == [pytest.approx(row, abs=1e-3) for row in expected]


def test_a_setting_that_it_would_not_follow_is_named(run_folder):
    with pytest.raises(gen.GenError, match=r"ONNX Runtime does not search with decoding\.repetition_penalty=1\.2"):
        gen.load(run_folder, ["decoding={engine: onnxruntime, repetition_penalty: 1.2}"]).predict("bal")
