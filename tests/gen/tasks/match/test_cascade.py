import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gen
from gen.metrics.calibration import auc
from gen.tasks.match.cascade import choose_band, fit_pair_blend
from gen.tasks.match.objective import YesNoObjective
from gen.tasks.match.rows import MatchRow
from gen.tasks.match.rules import SENTENCE_ENCODER
from gen.types import Item
from tests import toy


def labelled(seed):
    rows, true = toy.people(210, seed)
    pairs = [(a, b) for a, b in combinations(range(210), 2) if true[a] == true[b] or b == a + 1]
    return [{"left": rows[a], "right": rows[b], "label": true[a] == true[b]} for a, b in pairs]


@pytest.fixture(scope="module")
def run(t5, tmp_path_factory):
    """Its model has learned nothing."""
    folder = tmp_path_factory.mktemp("cascade")
    dev = toy.write_jsonl(folder / "dev.jsonl", labelled(1)[:100])
    gen.train(toy.settings(t5, folder, labelled(0)) | {"task": "match", "lengths": {}}, [f"data.dev={dev}"])
    return folder / "run"


def judged(cli, run, *overrides):
    lines = "\n".join(map(json.dumps, labelled(2)[:40]))
    return cli("generate", "--run", run, "--input=-", "--output=-", "--explain", *overrides, stdin=lines)


@pytest.mark.slow
def test_the_cheap_scorer_settles_what_it_can_and_a_setting_sends_all_to_the_model(cli, run):
    result = judged(cli, run)
    assert [row["prediction"]["match"] for row in result.rows] == [row["label"] for row in result.rows]
    assert "40 of 40 pairs were settled without the model" in result.err
    assert not any(row["model_input"] for row in result.rows)
    assert all(row["model_input"] for row in judged(cli, run, "match.cascade=false").rows)


def test_in_the_band_a_pair_has_the_models_score(cli, run):
    alone, both = (judged(cli, run, each).rows for each in ("match.cascade=false", "match.band_high=1"))
    asked = [(one, other) for one, other in zip(alone, both, strict=True) if other["model_input"]]
    assert 0 < len(asked) < 40
    assert all(
        one["prediction"]["score"] == pytest.approx(other["prediction"]["score"], abs=1e-4) for one, other in asked
    )


def test_the_stored_scores_are_the_cascades(run):
    stored = json.loads((run / "metrics.json").read_bytes())["dev"]
    assert gen.load(run).evaluate(labelled(1)[:100])["f1"] == stored["f1"] > 95


@pytest.mark.parametrize(("share", "easy"), [(0, 0), (0.25, 5), (1, 20)])
def test_the_model_is_taught_every_match_the_hardest_others_and_a_share_of_the_rest(run, share, easy):
    predictor = gen.load(
        run, [f"match.easy_share={share}", "match.repeat_matches=2", "match.repeat_others=1"]
    )._predictor
    rows = [MatchRow(left=" ".join(["bal"] * (size + 1)), right="kis", label=size < 3) for size in range(30)]
    cheap = [0, 0, 0, None, *(size / 30 for size in range(4, 30))]
    objective = YesNoObjective(predictor.generator, predictor.task.config, lambda _: cheap)
    items = list(map(Item, rows))
    dev, train = ([each.source for each in objective.examples(items, split)] for split in ("dev", "train"))
    taught = [train.count(source) for source in dev]
    assert (taught[:4], sum(taught[4:24]), taught[24:]) == ([2, 2, 2, 1], easy, [1] * 6)


@given(st.lists(st.tuples(st.integers(0, 100), st.booleans())), st.sampled_from([0.2, 0.505]))
def test_the_band_changes_no_decision_on_dev(pairs, threshold):
    cheap, judged = map(np.array, zip(*pairs, (70, True), strict=True))
    low, high = choose_band(cheap := cheap / 100, judged, threshold)
    assert low <= threshold <= high
    assert np.where((low <= cheap) & (cheap <= high), judged, cheap > high).tolist() == judged.tolist()


def test_the_blend_of_two_noisy_scorers_beats_each_and_ignores_a_useless_one():
    rng = np.random.default_rng(0)
    gold = rng.random(2000) < 0.3
    scores = np.where(gold, 2, -2)[:, None] * [1, 1, 0] + rng.normal(0, 2, (2000, 3))
    blend = fit_pair_blend(scores[:1000], gold[:1000])
    assert blend[2] < 0.1
    assert auc(scores[1000:] @ blend, gold[1000:]) > 0.03 + max(auc(own, gold[1000:]) for own in scores[1000:].T)


@pytest.mark.parametrize(("right", "encoder"), [("Tokyo", SENTENCE_ENCODER), ("東京都", "none")])
def test_a_run_whose_matches_share_no_letters_gets_a_sentence_encoder(t5, tmp_path, right, encoder):
    rows = [{"left": "東京", "right": right, "label": label} for label in (0, 1)]
    config = toy.settings(t5, tmp_path, rows) | {"task": "match"}
    assert gen.check(config)["choices"]["match.encoder"]["value"] == encoder


def test_a_sentence_encoder_adds_candidates_that_share_no_letters(cli, match_run, tmp_path):
    table = toy.write_jsonl(tmp_path / "names.jsonl", [{"name": "bal"}, {"name": "kis"}])
    arguments = ["dedupe", "--run", match_run, "--input", table, "--output=-"]
    assert cli(*arguments).rows[0]["partner"] is None
    assert cli(*arguments, f"match.encoder={toy.save_bert(tmp_path)}").rows[0]["partner"]["row"] == 1
    assert "match.encoder=none" in cli(*arguments, f"match.encoder={tmp_path / 'nothing'}").error
