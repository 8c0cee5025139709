import numpy as np
import pytest
from transformers import GenerationConfig

import gen
from gen.config.schema import Decoding
from gen.decoding.generator import Job
from gen.decoding.settings import OWN_KEYS
from gen.inference.predictor import load_predictor
from gen.inference.run_folder import RunFolder
from gen.tasks.registry import task_for
from gen.types import Prompt
from templates import Scorer
from tests import toy

ROWS = toy.rows(20, seed=9)


def predict(run_folder, *overrides):
    return gen.load(run_folder, overrides).predict(ROWS)


def test_every_setting_is_one_that_transformers_knows():
    assert Decoding.model_fields.keys() - GenerationConfig().to_dict().keys() == OWN_KEYS


@pytest.mark.parametrize("beams", [1, 3])
def test_sorted_batches_give_what_single_rows_give(run_folder, beams):
    run = gen.load(run_folder, [f"decoding.num_beams={beams}", "decoding.batch_size=6"])
    assert run.predict(ROWS) == [run.predict([row])[0] for row in ROWS]


def test_sampling_follows_the_seed(run_folder):
    sampling = ["decoding.do_sample=true", "decoding.temperature=2", "decoding.top_p=0.95"]
    assert predict(run_folder, *sampling) == predict(run_folder, *sampling) != predict(run_folder, *sampling, "seed=1")


def test_length_settings_pass_through(run_folder):
    texts = predict(run_folder, "decoding.min_new_tokens=6", "decoding.max_new_tokens=6")
    assert {len(text.split()) for text in texts} == {6}


@pytest.mark.parametrize("limit", ["decoding.max_new_tokens=2", "decoding.max_length=3"])
def test_predictions_that_reach_the_limit_are_counted(run_folder, capsys, limit):
    predict(run_folder, limit, "decoding.min_new_tokens=2")
    assert "20 of 20 predictions were stopped at 2 tokens" in capsys.readouterr().err


def test_cut_sources_are_counted(run_folder, capsys):
    gen.load(run_folder).predict([{"source": "bal " * 100}, {"source": "bal"}])
    assert "Truncated 1 of 2 sources" in capsys.readouterr().err


def test_calls_draw_other_samples_and_a_new_run_repeats_them(run_folder):
    first, second = (gen.load(run_folder, ["decoding.do_sample=true", "decoding.temperature=2"]) for _ in range(2))
    calls = [first.predict(ROWS), first.predict(ROWS)]
    assert calls[0] != calls[1]
    assert [second.predict(ROWS), second.predict(ROWS)] == calls


def test_pruning_drops_only_candidates_that_are_far_below_the_best(run_folder):
    run, rows = RunFolder(run_folder), toy.rows(12, seed=2)
    generator = load_predictor(run, task_for(run.read_config())).generator
    inputs, candidates = (
        generator.encode([Prompt(row["source"]) for row in rows], Job()),
        [row["target"] for row in rows],
    )
    plain = Scorer(generator.backbone.model, generator.backbone.tokenizer, tree=False)
    whole = np.array(plain.score_batch([each.text for each in inputs], [candidates] * len(rows), normalize=False))
    assert generator.score(inputs, candidates, Job()) == pytest.approx(whole, abs=1e-3)
    pruned = np.array(generator.score(inputs, candidates, Job(), prune=0.1))
    kept = np.isfinite(pruned)
    assert pruned[kept] == pytest.approx(whole[kept], abs=1e-3)
    assert not kept.all()
    assert kept[whole > whole.max(axis=1, keepdims=True) + np.log(0.1)].all()


@pytest.mark.parametrize("engine", ["transformers", "ctranslate2"])
def test_a_search_gives_its_hypotheses_down_to_the_first_that_is_wanted(run_folder, engine):
    generator = gen.load(run_folder, ["decoding.num_beams=4", f"decoding.engine={engine}"])._predictor.generator
    inputs = generator.encode([Prompt(row["source"]) for row in ROWS], Job())
    whole = generator.generate(inputs, Job(), 4)
    wanted = [{each.text for each in found[row % 5 :][:1]}.__contains__ for row, found in enumerate(whole)]
    assert generator.generate_until(inputs, Job(), wanted) == toy.about(
        found[: row % 5 + 1] for row, found in enumerate(whole)
    )
