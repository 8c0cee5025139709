import pytest

import gen
from gen.decoding.generator import Job
from gen.inference.predictor import load_predictor
from gen.inference.run_folder import RunFolder
from gen.tasks.registry import task_for
from gen.types import Prompt
from tests import toy

pytestmark = pytest.mark.slow

ROWS = toy.rows(40, seed=9)
FAMILIES = {
    "t5": toy.save_t5,
    "mt5": toy.save_mt5,
    "bart": toy.save_bart,
    "mbart": toy.save_mbart,
    "mbart50": toy.save_mbart50,
}


@pytest.fixture(scope="module", params=FAMILIES)
def unsure_run(request, tmp_path_factory):
    """Half trained, and on targets with repeats, so that beams and bans have something to decide."""
    folder = tmp_path_factory.mktemp(request.param)
    rows = [row | {"target": " ".join(row["target"].split()[:2] * 3)[: len(row["source"])]} for row in toy.rows(200)]
    settings = toy.settings(FAMILIES[request.param](folder), folder, rows)
    as_released = "decoding.early_stopping=false"
    gen.train(settings, [*toy.QUICK_LEARNING, "training.max_steps=60", "lengths.target=14", "language=ja", as_released])
    return folder / "run"


def predict(run, engine, settings):
    return gen.load(run, [f"decoding={{engine: {engine}, {settings}}}"]).predict(ROWS)


@pytest.mark.parametrize(
    "settings",
    [
        "num_beams: 1",
        "num_beams: 1, no_repeat_ngram_size: 2, min_new_tokens: 8",
        # After a forced first token, CTranslate2 drops a runner-up that ends at once. The minimum rules those out.
        "num_beams: 5, min_new_tokens: 2",
        "num_beams: 5, no_repeat_ngram_size: 2",
        "num_beams: 3, early_stopping: true, length_penalty: 2, suppress_tokens: [7, 8, 9]",
        "num_beams: 3, early_stopping: true, length_penalty: 0.5, min_new_tokens: 7",
        "num_beams: 4, max_new_tokens: 5",
        "num_beams: 2, min_new_tokens: 2, max_new_tokens: 50",
        "num_beams: 4, min_new_tokens: 2, length_penalty: 2, max_new_tokens: 30",
    ],
)
def test_it_writes_what_transformers_writes(unsure_run, settings):
    plain = predict(unsure_run, "transformers", settings)
    assert any(plain)
    assert predict(unsure_run, "ctranslate2", settings) == plain


@pytest.mark.parametrize("first_steps", [2, 6, 20])
@pytest.mark.parametrize("engine", ["transformers", "ctranslate2"])
def test_a_run_without_early_stopping_gets_the_full_search(unsure_run, monkeypatch, engine, first_steps):
    monkeypatch.setattr("gen.decoding.engines.translator._FIRST_STEPS", first_steps, raising=False)
    full = predict(unsure_run, "transformers", "num_beams: 4, min_new_tokens: 2, early_stopping: false")
    assert predict(unsure_run, engine, "num_beams: null, min_new_tokens: 2, early_stopping: null") == full


@pytest.mark.parametrize(
    "settings", ["num_beams: 1", "num_beams: 4", "num_beams: 4, early_stopping: true, length_penalty: 2"]
)
def test_both_engines_give_the_same_hypotheses_and_scores(unsure_run, settings):
    def hypotheses(engine):
        run = RunFolder(unsure_run)
        config = run.read_config([f"decoding={{engine: {engine}, min_new_tokens: 2, {settings}}}"])
        generator = load_predictor(run, task_for(config)).generator
        return generator.generate(generator.encode([Prompt(row["source"]) for row in ROWS[:12]], Job()), Job(), count=2)

    plain = hypotheses("transformers")
    assert all(found == sorted(found, key=lambda each: -each.score) for found in plain)
    assert {len(found) for found in plain} == {1 if settings == "num_beams: 1" else 2}
    assert hypotheses("ctranslate2") == toy.about(plain)
