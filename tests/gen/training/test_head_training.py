"""Training an encoder with a head, for every task that has one."""

import json
import random
from itertools import permutations

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, BertForQuestionAnswering

import gen
from gen.tasks.loading import load_config
from gen.training.trainer import Progress
from tests import toy

pytestmark = pytest.mark.slow

ROWS = {"classify": toy.labelled_rows, "ner": toy.entity_rows, "qa": toy.question_rows, "match": toy.pair_rows}
LAYERS = ["training.keep_layers=2", "training.freeze_layers=1"]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("bert"), layers=3)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("reader"), model_class=BertForQuestionAnswering)


def settings(task, model, folder, rows=None):
    config = toy.settings(model, folder, rows or ROWS[task](200))
    return config | {"task": task, "decoding": {}, "lengths": {}}


def after_the_word_asked_about(count, seed=0):
    for rng in map(random.Random, range(1000 * seed, 1000 * seed + count)):
        context = rng.sample(toy.WORDS[100 * seed : 100 * (seed + 1)], 8)
        asked = rng.randrange(7)
        yield {"question": context[asked], "context": " ".join(context), "answer": context[asked + 1]}


@pytest.mark.parametrize(
    ("task", "rows"), [("ner", toy.entity_rows), ("qa", after_the_word_asked_about), ("match", toy.pair_rows)]
)
def test_it_learns_with_dropped_and_frozen_layers(bert, tmp_path, task, rows):
    overrides = [*LAYERS, "training.max_steps=80", "training.batch_size=16", "training.decoder_learning_rate=3e-3"]
    config = settings(task, bert, tmp_path, list(rows(300)))
    run = gen.train(config, [*overrides, *["match.cascade=false"] * (task == "match")])
    assert run.evaluate(rows(60, seed=1))["f1"] > 85
    assert len(run.model.encoder.encoder.layer) == 2


@pytest.mark.parametrize("task", ROWS)
def test_it_trains_in_bf16_with_gradient_checkpointing_and_stores_fp32(bert, tmp_path, monkeypatch, task):
    monkeypatch.setattr("gen.models.backbone.NARROWEST_WORTH_IT", 1)
    monkeypatch.setattr("gen.models.devices.has_bf16", lambda device: True)
    overrides = [*LAYERS, "training.bf16=true", "training.gradient_checkpointing=true", "training.head_examples=8"]
    run = gen.train(settings(task, bert, tmp_path, ROWS[task](100)), [*overrides, "data.hold_out=0.1"])
    assert "in bf16" in (tmp_path / "run/train.log").read_text()
    assert all(weight.dtype == torch.float32 and weight.isfinite().all() for weight in run.model.parameters())


def test_the_first_fit_alone_finds_entities(bert, tmp_path):
    unmoved = ["training.max_steps=1", "training.learning_rate=1e-12", "training.decoder_learning_rate=1e-12"]

    def f1(examples):
        overrides = [*unmoved, f"training.head_examples={examples}", f"output={tmp_path / str(examples)}"]
        return gen.train(settings("ner", bert, tmp_path), overrides).evaluate(toy.entity_rows(60, seed=1))["f1"]

    assert f1(0) < 5 and f1(200) > 55


@pytest.mark.parametrize("task", ["ner", "qa"])
def test_an_interrupted_training_resumes_to_the_same_weights(bert, tmp_path, monkeypatch, task):
    config = settings(task, bert, tmp_path, ROWS[task](24))
    steps = [*LAYERS, "training.max_steps=8", "training.save_steps=2", "training.start_weight=0.5"]
    whole = gen.train(config, [*steps, f"output={tmp_path / 'whole'}"])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Progress, "on_step_end", lambda _, args, state, *more, **given: 1 / (5 - state.global_step) and None
        )
        gen.train(config, steps)
    torch.testing.assert_close(gen.train(config, steps).model.state_dict(), whole.model.state_dict(), atol=1e-4, rtol=0)
    assert "Resuming from step 4" in (tmp_path / "run/train.log").read_text()


def test_nested_entities_and_a_long_text_are_found_and_a_later_run_adds_a_label(bert, tmp_path):
    def nested(rows):
        for row in rows:
            first_names = [
                {**own, "end": own["start"] + 3, "label": "NAME"} for own in row["entities"] if own["label"] == "PER"
            ]
            yield row | {"entities": row["entities"] + first_names}

    overrides = ["training.max_steps=100", "lengths.source=24", "ner.max_words=3", "training.freeze_embeddings=false"]
    first = gen.train(settings("ner", bert, tmp_path), overrides)
    rows = toy.entity_rows(30, seed=1)
    (found,) = first.predict([{"text": " ".join(row["text"] for row in rows)}])
    assert len(found) == pytest.approx(sum(len(row["entities"]) for row in rows), rel=0.2)
    with pytest.raises(gen.GenError, match="has not learned the label NAME"):
        gen.load(tmp_path / "run", ["ner.labels={NAME: name}"]).predict(rows)
    config = settings("ner", tmp_path / "run", tmp_path, list(nested(toy.entity_rows(200))))
    by_label = gen.train(config, [*overrides, f"output={tmp_path / 'second'}"]).evaluate(nested(rows))["by_label"]
    assert all(by_label[label]["f1"] > 80 for label in ("LOC", "NAME", "PER"))


def test_a_checkpoint_s_own_head_answers_as_in_transformers_without_training_rows(reader, tmp_path, cli):
    config = {"task": "qa", "model": str(reader), "output": str(tmp_path / "run"), "training": {"epochs": 0}}
    assert gen.check(config)["choices"]["training.head"]["value"]
    gen.train(config)
    run = gen.load(tmp_path / "run", ["qa.no_answer_threshold=1"])
    model = AutoModelForQuestionAnswering.from_pretrained(reader)
    tokenizer = AutoTokenizer.from_pretrained(reader)
    rows = toy.question_rows(8)
    for row, answer in zip(rows, run.predict(rows), strict=True):
        encoded = tokenizer(row["question"], row["context"], return_tensors="pt")
        output = model(**encoded)
        is_context = torch.tensor([sequence == 1 for sequence in encoded.sequence_ids()])
        allowed = (is_context[:, None] & is_context).triu()
        scores = (output.start_logits.T + output.end_logits).where(allowed, -torch.inf)
        first, last = divmod(int(scores.argmax()), len(scores))
        assert (answer["start"], answer["end"]) == (
            encoded.token_to_chars(first).start,
            encoded.token_to_chars(last).end,
        )


def test_the_start_is_kept_if_fine_tuning_has_made_the_model_worse_on_dev(bert, tmp_path):
    gen.train(settings("qa", bert, tmp_path), ["training.max_steps=120", "training.decoder_learning_rate=3e-3"])
    dev = toy.write_jsonl(tmp_path / "dev.jsonl", toy.question_rows(40, seed=1))
    rng = random.Random(0)
    wrong = [row | {"answer": rng.choice(row["context"].split())} for row in toy.question_rows(100)]
    config = settings("qa", tmp_path / "run", tmp_path, wrong) | {"output": str(tmp_path / "second")}
    overrides = ["training.max_steps=40", f"data.dev={dev}", "training.eval_steps=0"]
    second = gen.train(config, overrides)
    assert load_config(tmp_path / "second/config.yaml").training.start_weight == 1
    torch.testing.assert_close(second.model.state_dict(), gen.load(tmp_path / "run").model.state_dict())
    gen.train(config, overrides)  # it is known as the same run


def test_japanese_is_read_word_by_word_so_that_an_answer_can_end_before_a_particle(tmp_path):
    rows = [
        {"question": "大雨", "context": f"{city}で大雨。 {other}です", "answer": city}
        for city, other in permutations(toy.CITIES, 2)
    ]
    run = gen.train(settings("qa", toy.save_xlm_roberta(tmp_path), tmp_path, rows), ["language=ja"])
    assert run.evaluate(rows)["exact_match"] == 100


def test_similar_pairs_vote_and_both_sides_are_read_as_a_pair(bert, tmp_path, cli):
    gen.train(settings("match", bert, tmp_path, toy.pair_rows(100)), ["retrieval.k=1", "match.cascade=false"])
    rows = [{"left": {"name": "bal", "city": "dan"}, "right": "bar", "examples": [word]} for word in ("a yes", "a no")]
    stdin = "\n".join(map(json.dumps, rows))
    yes, no = cli("generate", "--run", tmp_path / "run", "--input=-", "--output=-", "--explain", stdin=stdin).rows
    assert yes["model_input"] == "bar [SEP] bal ; dan"
    assert yes["prediction"]["score"] > no["prediction"]["score"]


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("ner", ["training.keep_layers=4"], "has 3. Lower it"),
        ("ner", ["training.keep_layers=2", "training.head=false"], "needs training.head"),
        ("ner", ["training.head=true", "ner.loss=paper"], "ner.loss is for templates"),
        ("qa", ["training.max_steps=null", "training.epochs=0"], "would answer at random"),
        ("qa", ["data.train=null"], "data.train: required"),
    ],
)
def test_settings_that_do_not_fit_a_head_are_refused(bert, tmp_path, task, overrides, message):
    with pytest.raises(gen.GenError, match=message):
        gen.train(settings(task, bert, tmp_path), overrides)
