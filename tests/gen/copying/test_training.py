import json
import random
from functools import partial

import pytest
import torch
from transformers import AutoModel, ViTConfig

import gen
from gen.copying import CopyingConfig
from gen.training.trainer import Progress
from tests import toy

pytestmark = pytest.mark.slow

# A random encoder knows nothing yet, so it gets the larger steps.
LEARNING = [*toy.QUICK_LEARNING, "training.max_steps=120", "training.decoder_learning_rate=2e-4"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return toy.save_xlm_roberta(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(autouse=True)
def narrow_decoder(monkeypatch):
    """At its real width, it takes nearly all of these tests' time."""
    monkeypatch.setattr("gen.copying.model.CopyingConfig", partial(CopyingConfig, width=96))


@pytest.fixture
def config(encoder, tmp_path):
    return toy.settings(encoder, tmp_path)


def test_words_that_no_training_row_has_are_copied(encoder, tmp_path):
    def rows(words, count):
        sources = (random.Random(seed).sample(words, 6) for seed in range(count))
        return [{"source": " ".join(source), "target": " ".join(source[:3])} for source in sources]

    run = gen.train(toy.settings(encoder, tmp_path, rows(toy.WORDS[:100], 400)), LEARNING)
    assert run.evaluate(rows(toy.WORDS[100:], 30))["rougeL"] > 90


def test_a_retrieved_target_is_copied(encoder, tmp_path):
    rng = random.Random(0)
    topics = {" ".join(rng.sample(toy.WORDS[:100], 4)): rng.choice(toy.WORDS[100:]) for _ in range(500)}

    def reports(first):
        return [{"source": f"{topic} {first} {first + 1} {first + 2}", "target": topics[topic]} for topic in topics]

    run = gen.train(toy.settings(encoder, tmp_path, reports(0) + reports(3)), [*LEARNING, "retrieval.k=1"])
    assert run.evaluate(reports(6)[:50])["rouge1"] > 90


def test_the_vocabulary_grows_with_new_labels(encoder, tmp_path):
    ner = [*LEARNING, "task=ner", "decoding=null", "training.freeze_embeddings=false", "training.head=false"]
    first = gen.train(toy.settings(encoder, tmp_path, toy.entity_rows(20)), [*ner, "training.max_steps=1"])
    config = toy.settings(tmp_path / "run", tmp_path, toy.entity_rows(400, labels=("red", "pink")))
    second = gen.train(config, [*ner, f"output={tmp_path / 'second'}"])
    added = set(second.model.config.own_vocabulary) - set(first.model.config.own_vocabulary)
    assert set(second.tokenizer.convert_ids_to_tokens(list(added))) == {"▁red", "▁pink"}
    assert second.evaluate(toy.entity_rows(40, seed=1, labels=("red", "pink")))["f1"] > 90


def test_the_loss_through_the_tree_gives_the_update_of_the_plain_one(config, tmp_path):
    """Label smoothing needs every token's logit, and so takes the plain way."""
    same = ["training.optim=sgd", "training.dropout=0", "training.decoder_learning_rate=0.5"]
    tree, plain = (
        gen.train(config, [*same, f"training.label_smoothing_factor={share}", f"output={tmp_path / share}"]).model
        for share in ("0", "1e-9")
    )
    torch.testing.assert_close(tree.state_dict(), plain.state_dict())


def test_the_decoder_has_its_own_rate_and_the_embeddings_none(config, encoder):
    trained = gen.train(config, ["training.learning_rate=1e-5", "training.weight_decay=0"]).model
    before = AutoModel.from_pretrained(encoder).state_dict()
    moved = {name: (weight - before[name]).abs().max() for name, weight in trained.encoder.state_dict().items()}
    assert moved["embeddings.word_embeddings.weight"] == 0 < max(moved.values()) < 5e-5
    assert trained.decoder.gate.bias.abs() > 1e-4


def test_an_interrupted_run_resumes_to_the_same_weights(config, tmp_path, monkeypatch):
    steps = ["training.max_steps=6", "training.save_steps=2"]
    unbroken = gen.train(config, [*steps, f"output={tmp_path / 'unbroken'}"])

    def interrupt(self, args, state, control, **_):
        if state.global_step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "on_step_end", interrupt)
        gen.train(config, steps)
    torch.testing.assert_close(gen.train(config, steps).model.state_dict(), unbroken.model.state_dict())
    assert "Resuming from step 2" in (tmp_path / "run/train.log").read_text()


def test_a_model_of_a_later_format_is_refused(config, tmp_path):
    gen.train(config)
    path = tmp_path / "run/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(gen.GenError, match="Upgrade gen"):
        gen.load(tmp_path / "run")


def test_a_model_of_no_family_is_refused(config, tmp_path):
    ViTConfig().save_pretrained(tmp_path / "vit")
    with pytest.raises(gen.GenError, match="is a vit, not an encoder-decoder or an encoder or a decoder-only"):
        gen.train(config, [f"model={tmp_path / 'vit'}"])


def questions_on(words, count):
    """The answer is the word after the one asked about."""
    for rng in map(random.Random, range(count)):
        context, asked = rng.sample(words, 8), rng.randrange(7)
        yield {"question": context[asked], "context": " ".join(context), "answer": context[asked + 1]}


def asking(model, folder):
    return toy.settings(model, folder, list(questions_on(toy.WORDS[:100], 400))) | {"task": "qa", "decoding": {}}


def test_questions_are_read_whose_words_no_training_row_has(encoder, tmp_path):
    overrides = [*LEARNING, "training.decoder_learning_rate=1e-3", "lengths={source: 64}", "training.head=false"]
    gen.train(asking(encoder, tmp_path), overrides)
    assert gen.load(tmp_path / "run").evaluate(list(questions_on(toy.WORDS[100:], 30)))["exact_match"] > 90


def test_a_run_that_reads_single_texts_can_go_on_to_questions(config, tmp_path):
    gen.train(config, ["training.max_steps=1"])
    overrides = ["training.max_steps=1", "lengths={source: 64}", f"output={tmp_path / 'second'}"]
    gen.train(asking(tmp_path / "run", tmp_path), overrides)
    assert not json.loads((tmp_path / "second" / "config.json").read_text())["reads_pairs"]


def test_a_new_decoder_reads_standardised_states_and_a_further_stage_keeps_the_statistics(config, tmp_path):
    first = gen.train(config, ["training.learning_rate=1e-9"])
    batches = (first.tokenizer(row["source"], return_tensors="pt") for row in toy.rows(32))
    states = torch.cat([first.model.encoder(**batch).last_hidden_state[0] for batch in batches])
    read = first.model.decoder.standardise(states)
    assert states.mean(dim=0).abs().max() > 0.1 > read.mean(dim=0).abs().max()
    assert read.std(dim=0).tolist() == pytest.approx([1] * read.shape[1], abs=0.1)
    second = gen.train(config, [f"model={config['output']}", f"output={tmp_path / 'second'}", "training.max_steps=9"])
    assert second.model.decoder.standardise.mean.equal(first.model.decoder.standardise.mean)
