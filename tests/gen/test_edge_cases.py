"""Unusual inputs through every engine, on tiny models and on real ones. Each is held against plain transformers."""

import json
import subprocess
import sys
from functools import cache

import pytest

import gen
from gen.decoding.generator import Job
from gen.types import Prompt
from tests import toy

pytestmark = pytest.mark.slow

BLANK = ["", " \t\r\n\u3000", "\u200b", "\x01\x02"]
REMOVED = "\ufffd"  # it is not blank, but the tokenizers of T5 and BERT leave no token of it
LONG = "bal ban red " * 100_000
ADDED = "{bal} ~ ban"
SPECIAL = "bal </s> <pad> <s> [SEP] <extra_id_0> ban"
SOURCES = [*BLANK, REMOVED, LONG, ADDED, SPECIAL, "bal ban"]
TRAINING_ROWS = [*toy.rows(60), *[{"source": ADDED, "target": "{bal}"}] * 30]

T5 = "google-t5/t5-small"
FLAN_T5 = "google/flan-t5-small"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TINY = {"t5": toy.save_t5, "bart": toy.save_bart, "mbart": toy.save_mbart, "bert": toy.save_bert}

# For each way to predict: its settings, and the engine and precision that they must get.
PLAIN = "engine: transformers, precision: fp32"
WAYS = {
    "shortlist": ("engine: auto, precision: fp32", "ShortlistEngine", "fp32"),
    "onnx": ("engine: onnxruntime, precision: fp32", "OnnxScorer", "fp32"),
    "onnx-copying": ("engine: onnxruntime, precision: fp32", "OnnxGenerator", "fp32"),
    "onnx-copying-int8": ("engine: auto, precision: int8", "OnnxGenerator", "int8"),
    "torch-int8": ("engine: transformers, precision: int8", "PlainEngine", "int8"),
    "ctranslate2": ("engine: ctranslate2, precision: fp32", "TranslatorEngine", "fp32"),
    "ctranslate2-int8": ("engine: ctranslate2, precision: int8", "TranslatorEngine", "int8"),
}
SEARCHES = {
    "full": "num_beams: 3",
    "early-stopping": "num_beams: 3, early_stopping: true",
    "greedy": "num_beams: 1",
}
WITHOUT_TORCH = """
import json, sys, gen
folders, overrides, sources = json.load(sys.stdin)
found = [gen.load(folder, overrides).predict(sources) for folder in folders]
print(json.dumps([found, "torch" in sys.modules]))
"""


def cases(models, ways, searches=("full",)):
    return [
        pytest.param(model, way, search, marks=[] if model in TINY else [pytest.mark.slow])
        for model in models
        for way in ways
        for search in searches
    ]


CASES = [
    *cases(["t5", "bart", "mbart"], ["ctranslate2"], SEARCHES),
    *cases(["t5", "bart", "mbart"], ["ctranslate2-int8", "torch-int8"]),
    *cases(["t5", "bart", "mbart"], ["onnx"]),
    *cases(["bert"], ["shortlist", "onnx-copying"], SEARCHES),
    *cases(["bert"], ["torch-int8"]),
    *cases([T5], ["ctranslate2"], ["full", "early-stopping"]),
    *cases([FLAN_T5], ["ctranslate2"]),
    *cases([T5, FLAN_T5], ["ctranslate2-int8"]),
    *cases([FLAN_T5], ["torch-int8"]),
    *cases([MINILM], ["onnx-copying-int8"]),
]


def overrides(settings, search="full"):
    return [f"decoding={{{settings}, {SEARCHES[search]}, max_new_tokens: 6}}"]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """Returns a function that gives a run of a model, with added characters. The real T5s are not trained."""

    @cache
    def train(model):
        folder = tmp_path_factory.mktemp("edge")
        if model in TINY:
            more = [*toy.QUICK_LEARNING, "training.max_steps=60"]
        elif model == MINILM:
            more = ["training.max_steps=4", "training.learning_rate=1e-4"]
        else:
            more = ["training={epochs: 0, max_steps: null}"]
        name = TINY[model](folder) if model in TINY else model
        gen.train(toy.settings(name, folder, TRAINING_ROWS), [*more, "lengths.source=48"])
        return folder / "run"

    return train


@pytest.fixture(scope="module")
def plain(folder_of):
    """Returns a function that gives what plain transformers predicts."""
    return cache(lambda model, search: predicted(gen.load(folder_of(model), overrides(PLAIN, search))))


def predicted(run):
    """Return the rows' results, and the best hypotheses for blank sources given straight to the engine."""
    generator = run._predictor.generator
    with generator.predicting():
        inputs = generator.encode([Prompt(source) for source in BLANK], Job())
        hypotheses = generator.generate(inputs, Job())
    return dict(zip(SOURCES, run.predict(SOURCES, scores=True), strict=True)), hypotheses


def assert_handled(results):
    for source, result in results.items():
        if source in BLANK:
            assert result["prediction"] == ""
            assert result["warnings"] == ["blank"]
        else:
            assert "blank" not in result["warnings"]
    assert "truncated" in results[LONG]["warnings"]


@pytest.mark.parametrize(("model", "way", "search"), CASES)
def test_every_engine_handles_them_as_plain_transformers_does(folder_of, plain, model, way, search):
    settings, engine, precision = WAYS[way]
    run = gen.load(folder_of(model), overrides(settings, search))
    results, hypotheses = predicted(run)
    choice = run._predictor.generator.choice
    assert (type(choice.engine).__name__, choice.precision) == (engine, precision)

    expected, expected_hypotheses = plain(model, search)
    assert_handled(results)
    assert_handled(expected)
    assert any(result["prediction"] for result in results.values())
    if precision == "fp32":
        assert [result["prediction"] for result in results.values()] == [row["prediction"] for row in expected.values()]
        assert hypotheses == toy.about(expected_hypotheses)
    else:  # rounding may change a text, but the model must have run
        assert all(float("-inf") < best.score < 0 for (best,) in hypotheses)


@pytest.mark.parametrize(
    "model", [*TINY, *(pytest.param(name, marks=pytest.mark.slow) for name in (T5, FLAN_T5, MINILM))]
)
def test_long_texts_are_truncated_added_characters_are_read_and_special_tokens_are_only_text(folder_of, model):
    run = gen.load(folder_of(model), overrides(PLAIN))
    encoder = run._predictor.generator.encoder
    long, added, special = encoder.prompts([Prompt(LONG), Prompt(ADDED), Prompt(SPECIAL)])
    assert [long.was_truncated, added.was_truncated, special.was_truncated] == [True, False, False]
    assert len(long.ids) == 48
    assert LONG.startswith(long.text)
    assert run.tokenizer.decode(added.ids, skip_special_tokens=True).replace(" ", "") == ADDED.replace(" ", "")
    framing = [token for token in special.ids if token in run.tokenizer.all_special_ids]
    assert [token for token in framing if token != run.tokenizer.unk_token_id] == encoder.literal.source_frame.around(
        []
    )


def test_so_does_a_converted_run_in_a_process_without_torch(folder_of, plain):
    models = ["t5", "bart", "mbart", T5, FLAN_T5]
    settings = overrides(WAYS["ctranslate2"][0])
    folders = [str(folder_of(model)) for model in models]
    for folder in folders:
        gen.load(folder, settings).predict(["bal"])  # converts it, if no other test has
    given = json.dumps([folders, settings, SOURCES])
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = [[result["prediction"] for result in plain(model, "full")[0].values()] for model in models]
    assert json.loads(done.stdout) == [expected, False]


def test_a_source_with_no_token_at_all_is_predicted_where_the_tokenizer_adds_none(tmp_path):
    run = gen.train(toy.settings(toy.save_t5gemma(tmp_path), tmp_path))
    generator = run._predictor.generator
    assert generator.encoder.literal.source_frame.size == 0
    ((best,),) = generator.generate(generator.encode([Prompt("")], Job()), Job())
    assert float("-inf") < best.score < 0
