"""Every baseline learns a toy task, by gen's own metric."""

from importlib import import_module
from itertools import count

import fine_tuned_baselines
import numpy as np
import pytest
import simple_baselines
import span_baselines
from internals import Corpus
from score_tables import BASELINES
from simple_baselines import Problem
from transformers import AutoModel, AutoModelForSeq2SeqLM, set_seed

from tests import toy


def same_name_rows(count, seed):
    """Two records match if their names are the same but for one letter."""
    people, _ = toy.people(3 * count, seed)
    rows = []
    for number, (left, other) in enumerate(zip(people[::3], people[1::3], strict=True)):
        is_match = number % 3 == 0
        right = other | {"name": left["name"][:-1] + "x"} if is_match else other
        rows.append({"left": left, "right": right, "label": is_match})
    return rows


def person_pair_rows(count, seed):
    """A pair matches if its right side is a person."""
    return [
        {"left": toy.FILLERS[0], "right": row["right"], "label": row["right"] in toy.PEOPLE}
        for row in toy.pair_rows(count, seed)
    ]


def place_rows(count, seed):
    """The answer is the place, which may not be there."""
    return toy.question_rows(2 * count, seed)[1::2]


def place_field_rows(count, seed):
    return [{"text": row["context"], "place": row["answer"]} for row in place_rows(count // 2, seed)]


def colour_rows(count, seed):
    """The target is the colour of the source's last word."""
    return [
        {"source": row["text"], "target": row["label"].removeprefix("dark_")} for row in toy.labelled_rows(count, seed)
    ]


def first_three_rows(count, seed):
    return [row | {"target": " ".join(row["source"].split()[:3])} for row in toy.rows(count, seed)]


def repeated_rows(count, seed):
    """The sources of every seed are the same but for their last word."""
    return [{"source": f"{word} {toy.COLOURS[seed]}", "target": word[::-1]} for word in toy.WORDS[:count]]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# For each baseline: its rows, and a score that no constant prediction reaches.
LEARNED = [
    ("lead-words", first_three_rows, 100),
    ("nearest-neighbour", repeated_rows, 100),
    slow("seq2seq-trainer", colour_rows, 90),
    ("ngram-svm", toy.labelled_rows, 80),
    ("frozen-encoder", toy.labelled_rows, 70),
    slow("setfit", toy.labelled_rows, 90),
    slow("classification-head", toy.labelled_rows, 90),
    slow("token-tagger", toy.entity_rows, 70),
    slow("span-scorer", toy.entity_rows, 90),
    slow("squad-fine-tuned", place_rows, 90),
    slow("question-per-field", place_field_rows, 50),
    ("boosted-trees", same_name_rows, 95),
    slow("cross-encoder", person_pair_rows, 90),
]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(fine_tuned_baselines, "MAX_EPOCHS", 1)
    monkeypatch.setattr(fine_tuned_baselines, "ENOUGH_STEPS", 150)
    monkeypatch.setattr(fine_tuned_baselines, "_SETFIT_PAIRS_PER_ROW", 3)
    monkeypatch.setattr(span_baselines, "_HEAD_STEPS", 30)
    set_seed(0)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "make_rows", "least"), LEARNED)
def test_a_baseline_learns_a_toy_task(corpus_for, bert, t5, method, make_rows, least):
    if method == "setfit":
        pytest.importorskip("setfit")
    baseline = BASELINES[method]
    corpus = corpus_for(baseline.task)
    module, _, name = baseline.function.partition(".")
    model = t5 if baseline.task == "seq2seq" else bert
    problem = Problem(corpus.parse(make_rows(400, 0)), model=str(model), learning_rate=1e-2)
    predict = getattr(import_module(module), name)(problem)
    test = corpus.parse(make_rows(60, 1))
    assert corpus.score(test, predict(test)) >= least


@pytest.mark.parametrize("metric", ["micro_f1", "macro_f1"])
def test_a_linear_baseline_learns_several_labels(metric):
    corpus = Corpus(
        {"task": "classify", "model": "", "output": "", "data": {"train": ""}}, ["classify.multi_label=true"]
    )
    predict = simple_baselines.ngram_svm(Problem(corpus.parse(toy.tagged_rows(300)), metric=metric))
    test = corpus.parse(toy.tagged_rows(60, 1))
    assert corpus.score(test, predict(test), metric) > 90


def test_every_baseline_is_tested():
    tested = {BASELINES[getattr(case, "values", case)[0]].function for case in LEARNED}
    untested = {baseline.function for baseline in BASELINES.values()} - tested
    assert untested == {"span_baselines.untrained_reader"}  # which the next test has


@pytest.mark.slow
def test_an_untrained_reader_answers_with_the_head_of_its_checkpoint_in_any_window(
    corpus_for, bert, tmp_path, monkeypatch
):
    corpus = corpus_for("qa")
    problem = Problem(corpus.parse(place_rows(400, 0)), model=str(bert), learning_rate=1e-2)
    trained = span_baselines.Reader(problem)
    trained.fit(problem)
    trained.model.save_pretrained(tmp_path)
    trained._tokenizer.save_pretrained(tmp_path)
    predict = span_baselines.untrained_reader(Problem(problem.train, model=str(tmp_path)))
    test = corpus.parse(place_rows(60, 1))
    assert corpus.score(test, predict(test)) >= 85

    monkeypatch.setattr(span_baselines, "WINDOW_TOKENS", 12)
    context = " ".join([*toy.FILLERS * 2, toy.PLACES[0], toy.FILLERS[0]])
    assert predict(corpus.parse([{"question": "blue", "context": context, "answer": []}])) == [{"text": toy.PLACES[0]}]


def test_the_windows_of_a_long_text_hold_every_word_once(corpus_for, bert, monkeypatch):
    monkeypatch.setattr(span_baselines, "WINDOW_TOKENS", 8)
    words = toy.WORDS[:20]
    rows = corpus_for("ner").parse([{"text": " ".join(words), "entities": []}, {"text": "", "entities": []}])
    encoder = span_baselines.WordEncoder(Problem(rows, model=str(bert)))
    windows = encoder.windows(rows)
    assert [rows[0].text[word.start : word.end] for window in windows for word in window.words] == words
    assert [encoder.tokenizer.decode(window.ids[word.first]) for window in windows for word in window.words] == words
    assert max(len(window.ids) for window in windows) == 8


def test_the_threshold_is_tuned_on_dev(corpus_for):
    scores = {"a": 0.01, "b": 0.02, "c": 0.1, "d": 0.3}
    dev = corpus_for("match").parse([{"left": name, "right": "x", "label": name in "cd"} for name in scores])
    predict = simple_baselines.with_tuned_threshold(lambda rows: np.array([scores[row.left] for row in rows]), dev)
    assert [prediction["match"] for prediction in predict(dev)] == [False, False, True, True]


def test_a_training_stops_when_its_time_is_used(corpus_for, bert, monkeypatch):
    seconds = count()
    monkeypatch.setattr(fine_tuned_baselines, "clock", lambda: seconds.__next__)  # each step takes a second
    rows = corpus_for("ner").parse(toy.entity_rows(40))
    span_baselines.token_tagger(Problem(rows, model=str(bert), minutes=0.1))
    assert next(seconds) == 7


@pytest.mark.parametrize("family", ["bert", "t5", "bart"])
def test_nothing_below_the_frozen_layers_learns(request, family):
    folder = request.getfixturevalue(family)
    if family == "bert":
        model = encoder = AutoModel.from_pretrained(folder, num_hidden_layers=3)
    else:
        model = AutoModelForSeq2SeqLM.from_pretrained(folder, num_hidden_layers=3)
        encoder = model.get_encoder()
    fine_tuned_baselines.economise(model, Problem([]))
    states = encoder(encoder.dummy_inputs["input_ids"], output_hidden_states=True).hidden_states
    assert [state.requires_grad for state in states] == [False, False, True, True]
