"""Confidence and reranking, on given beams."""

import random
from statistics import fmean
from types import SimpleNamespace

import pytest

from gen.decoding.generator import Job
from gen.inference.evaluation import Predicted, summarise, tune
from gen.models.tokenization import Encoded
from gen.tasks.loading import bare_task
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.types import Hypothesis, Item, Retrieved
from tests import toy


def story(rng):
    """Return a row, and a text of its length with words that it lacks."""
    words = rng.sample(toy.WORDS[:40], 12)
    return Seq2SeqRow(source=" ".join(words[:8]), target=" ".join(words[:4])), " ".join(words[8:])


def cases(count, kind, seed=0):
    """Return items with their beams. `kind` says where the true target is."""
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        row, wrong = story(rng)
        backwards = " ".join(row.target.split()[::-1])
        half = " ".join(row.target.split()[:3] + wrong.split()[:1])
        beams = {"first": [row.target, wrong], "second": [wrong, row.target], "backwards": [half, backwards]}
        neighbour = row.target if kind == "neighbour" else "red green"
        texts = beams.get(kind, [wrong])
        found = [Hypothesis(text, -0.5 - rank / 10) for rank, text in enumerate(texts)]
        made.append((Item(row, [Retrieved(0, neighbour, 1)]), found))
    return made


def new_task(**settings):
    task = bare_task("seq2seq")
    task = task.replaced(config=task.config.updated({"seq2seq.candidates": True} | settings))
    return task.replaced(fitted=task.fit([item for item, _ in cases(40, "first")]))


def outcomes(task, given):
    generator = SimpleNamespace(
        encode=lambda prompts, job: [Encoded([], prompt.source, False) for prompt in prompts],
        encoder=SimpleNamespace(is_unknown_letter=lambda letter: False, as_target=str),
        settings={"num_beams": 2},
        generate=lambda *_: [beams for _, beams in given],
        generate_until=lambda *_: [beams for _, beams in given],
        generate_within=lambda inputs, *_: [[Hypothesis("", -1)] for _ in inputs],
    )
    return task.predict([item for item, _ in given], generator, Job())


def tuned(dev, **settings):
    """Return the task after tuning, and what it decided for the dev rows."""
    task = new_task(**settings)
    found = outcomes(task, dev)
    predicted = Predicted([item for item, _ in dev], [own.prediction for own in found], [own.evidence for own in found])
    task, scored = tune(task, {"dev": predicted})
    return task, scored["dev"]


def with_settings(task, **settings):
    return task.replaced(config=task.config.updated(settings))


def texts(task, given):
    return [outcome.prediction for outcome in outcomes(task, given)]


def first_beams(given):
    return [beams[0].text for _, beams in given]


@pytest.mark.parametrize("kind", ["second", "neighbour"])
def test_a_later_beam_or_a_neighbour_wins_where_dev_shows_that_it_is_better(kind):
    dev = cases(30, kind)
    task, decided = tuned(dev)
    new = cases(10, kind, seed=1)
    assert task.measurements.rerank
    assert texts(task, new) == [item.row.target for item, _ in new]
    assert min(outcome.confidence for outcome in outcomes(task, new)) > 0.7
    assert decided.predictions == texts(task, dev)
    assert decided.confidences == [outcome.confidence for outcome in outcomes(task, dev)]


@pytest.mark.parametrize(
    ("kind", "count", "settings"),
    [
        ("first", 30, {}),
        ("backwards", 30, {}),  # which has the better ROUGE-1
        ("second", 19, {}),
        ("second", 30, {"seq2seq.rerank": False}),
        ("second", 30, {"seq2seq.grounded": False}),
    ],
)
def test_otherwise_the_best_beam_stays(kind, count, settings):
    task, _ = tuned(cases(count, kind), **settings)
    new = cases(10, kind, seed=1)
    assert not task.measurements.rerank
    assert texts(task, new) == first_beams(new)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("second", {"seq2seq.rerank": False}),
        ("second", {"decoding.length_penalty": 2}),
        ("second", {"decoding.do_sample": True}),
        ("neighbour", {"decoding.min_new_tokens": 9}),
        ("neighbour", {"decoding.bad_words_ids": [[7]]}),
    ],
)
def test_reranking_does_not_undo_a_users_setting(kind, settings):
    task, _ = tuned(cases(30, kind))
    new = cases(10, kind, seed=1)
    assert texts(with_settings(task, **settings), new) == first_beams(new) != texts(task, new)


def test_alternatives_start_with_the_prediction_and_disclose_no_other_neighbour():
    task, _ = tuned(cases(30, "second"))
    new = cases(10, "second", seed=1)
    for outcome, (_, beams) in zip(outcomes(with_settings(task, **{"decoding.n_best": 5}), new), new, strict=True):
        best, other = outcome.alternatives
        assert [best.text, other.text] == [outcome.prediction, beams[0].text]
        assert round(best.score, 2) == outcome.confidence > other.score


@pytest.mark.parametrize("limit", [11, 15])
def test_a_reranked_text_keeps_its_limit(limit):
    task, _ = tuned(cases(30, "neighbour"))
    ((item, _),) = cases(1, "neighbour", seed=1)
    limited = Item(item.row.model_copy(update={"max_characters": limit}), item.neighbours)
    (outcome,) = outcomes(task, [(limited, [Hypothesis("red red red red", -1)])])
    assert outcome.prediction == item.row.target[:limit]
    assert ("truncated" in outcome.warnings) == (limit == 11)


@pytest.mark.parametrize("fault", [{"text": "{} for 77 cents"}, {"has_ended": False}])
def test_a_beam_with_a_further_warning_is_never_chosen(fault):
    task, _ = tuned(cases(30, "second"))
    ((item, (wrong, right)),) = cases(1, "second", seed=1)
    faulty = right._replace(**fault)
    (outcome,) = outcomes(task, [(item, [wrong, faulty._replace(text=faulty.text.format(right.text))])])
    assert (outcome.prediction, outcome.warnings) == (wrong.text, set())


def test_a_neighbours_name_is_not_written_when_its_target_wins():
    task, _ = tuned(cases(30, "neighbour"))
    ((item, beams),) = cases(1, "neighbour", seed=1)
    named = Item(item.row, [Retrieved(0, f"{item.row.target} Norvik 55123", 1)])
    (outcome,) = outcomes(task, [(named, beams)])
    assert (outcome.prediction, outcome.warnings) == (item.row.target, {"unsupported"})


def test_a_limit_that_rules_out_the_best_text_is_reported_although_the_first_beam_fits():
    task, _ = tuned(cases(30, "second"))
    ((item, (_, right)),) = cases(1, "second", seed=1)
    limited = Item(item.row.model_copy(update={"max_characters": 11}), item.neighbours)
    (outcome,) = outcomes(task, [(limited, [Hypothesis("red", -0.5), right])])
    assert (outcome.prediction, outcome.warnings) == (right.text[:11], {"truncated"})


@pytest.mark.parametrize("source", ["#N/A", "bal"])
def test_the_echo_of_a_source_far_shorter_than_the_training_rows_has_little_confidence(source):
    task, _ = tuned(cases(30, "first"))
    (outcome,) = outcomes(task, [(Item(Seq2SeqRow(source=source)), [Hypothesis(source, -0.01)])])
    assert outcome.confidence < 0.3


def test_the_names_that_count_as_house_style_are_logged(capsys):
    rows = [Seq2SeqRow(source=row["source"], target=f"{row['target']} for Dana") for row in toy.rows(40)]
    bare_task("seq2seq").fit(list(map(Item, rows)))
    assert "They get no warning: Dana." in capsys.readouterr().err


def test_confidence_is_calibrated_and_separates_good_rows_from_bad():
    """The model is equally sure of all rows, so only what was fitted can tell them apart."""
    task, _ = tuned(cases(30, "first") + cases(30, "none", seed=1), **{"seq2seq.rerank": False})
    new = cases(20, "none", seed=2) + cases(20, "first", seed=3)
    found = outcomes(task, new)
    confidences = [outcome.confidence for outcome in found]
    assert fmean(confidences[:20]) < 0.1 < 0.9 < fmean(confidences[20:])
    predicted = Predicted([item for item, _ in new], [own.prediction for own in found], confidences=confidences)
    assert summarise(task, predicted)["by_confidence"] == {"lower_half": 0, "upper_half": 100}


@pytest.mark.parametrize("dev_rows", [0, 1, 3])
@pytest.mark.parametrize("is_new", [True, False])
def test_with_little_or_no_dev_it_follows_the_models_probability(dev_rows, is_new):
    settings = {"seq2seq.candidates": is_new}
    task = tuned(cases(dev_rows, "first"), **settings)[0] if dev_rows else new_task(**settings)
    ((item, _),) = cases(1, "first", seed=1)
    beams = [Hypothesis(item.row.target, log_prob) for log_prob in (-float("inf"), -2, -0.5, 0)]
    beams.insert(0, Hypothesis("", 0))
    confidences = [outcome.confidence for outcome in outcomes(task, [(item, [beam]) for beam in beams])]
    assert confidences == sorted(set(confidences))
    assert confidences[0] == 0 < 0.95 < confidences[-1] <= 1
