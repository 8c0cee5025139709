import json

import pytest
import torch
from safetensors.torch import load_file

import gen
from gen.decoding.generator import Generator, Job
from gen.inference.hub import SHARED_FILES
from gen.models.backbone import Backbone
from gen.recipe.budget import Hardware
from gen.recipe.stats import DatasetStats
from gen.tasks.loading import load_config
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.training.job import describe_model
from gen.training.resolution import resolve
from gen.types import Conversation, Exchange, Prompt, TargetExample
from tests import decoders, toy
from tests.gen.serving.conftest import serving

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
LEARNING = "training={batch_size: 16, learning_rate: 1e-2, bf16: false}"


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return decoders.save(tmp_path_factory.mktemp("qwen"), "qwen3", num_hidden_layers=1, initializer_range=0.1)


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    return decoders.save(tmp_path_factory.mktemp("gemma"), "gemma3_text", initializer_range=0.05, sliding_window=32)


def generator_of(model_type, tmp_path, *overrides, **sizes):
    config = load_config(toy.settings("unused", tmp_path), overrides)
    return Generator(Backbone(*decoders.tiny(model_type, **sizes)), config)


@pytest.mark.parametrize("model_type", ["qwen3", "gemma2", "gpt2", "granite"])
def test_the_loss_and_its_gradient_are_the_models_own_on_the_target_alone(model_type, tmp_path):
    generator = generator_of(model_type, tmp_path)
    model = generator.backbone.model
    rows = toy.rows(8)
    sources = generator.encode([Prompt(row["source"]) for row in rows], Job())
    targets = generator.encoder.targets([row["target"] for row in rows])
    examples = [TargetExample(source.ids, target.ids) for source, target in zip(sources, targets, strict=True)]
    assert examples[0].source == decoders.chat_ids(generator.backbone.tokenizer, rows[0]["source"])
    expected = sum(len(target) * decoders.own_loss(model, source, target) for source, target, *_ in examples)
    weight = model.get_input_embeddings().weight
    found = [(loss, *torch.autograd.grad(loss, weight)) for loss in (generator.target_loss(examples), expected)]
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)


def test_rows_and_earlier_turns_are_written_as_the_template_writes_them(tmp_path):
    rows = [Exchange("bal ban", "bal"), Exchange("bar bas", "bar")]
    prompt = Prompt("unused", ["unused"], rows, Conversation("grey", [Exchange("bel", "ben")], "bil bin"))
    turns = ["bar bas", "bar", "bal ban", "bal", "bel", "ben", "bil bin"]
    settings = ["retrieval.k=2", "retrieval.show=rows"]
    generator = generator_of("qwen3", tmp_path, *settings)
    (encoded,) = generator.encode([prompt], Job())
    assert encoded.ids == decoders.chat_ids(generator.backbone.tokenizer, *turns, system="grey")
    assert encoded.text.split() == " ".join(["grey", *turns]).split()
    # Gemma 2 has no system role, so that message starts the first turn.
    generator = generator_of("gemma2", tmp_path, *settings)
    (encoded,) = generator.encode([prompt], Job())
    assert encoded.ids == decoders.chat_ids(generator.backbone.tokenizer, f"grey\n\n{turns[0]}", *turns[1:])


def test_what_does_not_fit_the_positions_is_left_out_and_reported(tmp_path):
    settings = ["retrieval.k=9", "retrieval.show=rows"]
    generator = generator_of("gpt2", tmp_path, *settings, max_position_embeddings=48)
    many = [Exchange(f"{word} bal bal", "bal") for word in toy.COLOURS]
    prompts = [Prompt("ban", rows=many), Prompt("", conversation=Conversation("", many, "ban"))]
    with_rows, with_turns = generator.encode(prompts, Job())
    assert 32 < len(with_rows.ids) <= 48 - 8
    assert "red" in with_rows.text and "brown" not in with_rows.text
    assert (with_rows.examples_truncated, with_rows.was_truncated) == (8 - with_rows.text.count("\n\n"), False)
    assert "brown" in with_turns.text and "red" not in with_turns.text and with_turns.was_truncated
    with pytest.raises(gen.GenError, match=r"48 positions for its template \(2 tokens\), the source \(40\)"):
        generator_of("gpt2", tmp_path, "lengths.source=40", max_position_embeddings=48)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "rows", "metric", "steps"),
    [
        ("classify", toy.labelled_rows, "accuracy", 150),
        ("ner", toy.entity_rows, "f1", 130),
        ("qa", toy.question_rows, "f1", 220),
        ("match", toy.pair_rows, "f1", 90),
    ],
)
def test_every_task_that_scores_learns(task, rows, metric, steps, qwen, tmp_path):
    config = toy.settings(qwen, tmp_path, rows(400)) | {"task": task, "lengths": {}}
    config["data"]["test"] = str(toy.write_jsonl(tmp_path / "test.jsonl", rows(60, seed=2)))
    by_model_alone = {"classify": ["classify.ngrams=false"], "match": ["match.cascade=false", "match.question=red"]}
    gen.train(config, [LEARNING, f"training.max_steps={steps}", *by_model_alone.get(task, [])])
    assert json.loads((tmp_path / "run/metrics.json").read_bytes())["test"][metric] > 70


@pytest.mark.slow
def test_a_run_from_a_chat_file_keeps_to_limits_on_both_engines_and_is_served(qwen, tmp_path, cli):
    def chat(system, text, *answers):
        messages = [("system", system), ("user", text), *(("assistant", answer) for answer in answers)]
        return {"messages": [{"role": role, "content": content} for role, content in messages]}

    answers = {"red": "bal ban bar bas", "blue": "bel ben"}
    rows = [chat(system, row["source"], answer) for row in toy.rows(30) for system, answer in answers.items()]
    gen.train(toy.settings(qwen, tmp_path, rows), [LEARNING, "training.max_steps=60", "decoding.num_beams=2"])
    asked = [chat("red", "bis bol"), chat("blue", "bis bol"), chat("red", "bis bol") | {"max_characters": 8}]
    path = toy.write_jsonl(tmp_path / "asked.jsonl", asked)
    predictions = []
    for engine in ("transformers", "ctranslate2"):
        arguments = ["--run", tmp_path / "run", "--input", path, "--output", "-", f"decoding.engine={engine}"]
        predictions.append([row["prediction"] for row in cli("generate", *arguments).rows])
    with serving(tmp_path / "run", overrides=["decoding.engine=ctranslate2"]) as client:
        predictions.append(client.post("/predict", json={"rows": asked}).json()["predictions"])
    *free, limited = predictions[0]
    assert predictions == [[*answers.values(), limited]] * 3
    assert 0 < len(limited) <= 8 < len(free[0])


@pytest.mark.parametrize(("task", "make"), [("seq2seq", toy.rows), ("classify", toy.labelled_rows)])
def test_with_no_training_the_nearest_rows_are_the_examples(task, make, qwen, tmp_path, cli):
    rows = make(20)
    source, target = rows[0]
    config = toy.settings(qwen, tmp_path, rows) | {"task": task, "training": {"epochs": 0}, "lengths": {}}
    gen.train(config, ["decoding.max_new_tokens=2"])
    asked = json.dumps({source: rows[0][source]})
    (found,) = cli(
        "generate", "--run", tmp_path / "run", "--input", "-", "--output", "-", "--explain", stdin=asked
    ).rows
    assert "chat_template.jinja" in {path.name for name in SHARED_FILES for path in (tmp_path / "run").glob(name)}
    *examples, last = found["model_input"].split("\n\n")
    assert len(examples) == 3
    assert examples[-1] == f"{last}\n{rows[0][target].replace('_', ' ')}"


def test_rows_are_refused_where_they_cannot_be_shown(run_folder, config):
    with pytest.raises(gen.GenError, match="has not kept the sources"):
        gen.load(run_folder, ["retrieval.show=rows"])
    with pytest.raises(gen.GenError, match="needs a decoder-only model, not a t5"):
        gen.train(config, ["retrieval.k=1", "retrieval.show=rows"])


@pytest.mark.parametrize(
    ("bytes_per_weight", "has_bf16", "overrides", "expected"),
    [
        (30, True, [], (0, False)),
        (20, True, [], (16, True)),
        (20, False, [], (16, False)),
        (5, False, [], (16, True)),
        (20, True, ["training.lora.r=4"], (4, True)),
        (20, True, ["training.lora.r=0"], (0, False)),
        (20, True, ["training.freeze_layers=1"], (0, False)),
        (20, True, ["training.epochs=0"], (0, True)),
        (30, True, ["training.bf16_weights=true"], (16, True)),
    ],
)
def test_lora_and_bf16_weights_are_chosen_by_the_memory(
    bytes_per_weight, has_bf16, overrides, expected, qwen, tmp_path
):
    config = load_config(toy.settings(qwen, tmp_path) | {"training": {}}, overrides)
    weights = sum(tensor.numel() for tensor in load_file(qwen / "model.safetensors").values())
    hardware = Hardware("cpu", 1, has_bf16, memory=bytes_per_weight * weights)
    rows = DatasetStats([Seq2SeqRow(**row) for row in toy.rows(4)])
    training = resolve(config, rows, describe_model(config), hardware).config.training
    assert (training.lora.r, training.bf16_weights) == expected


@pytest.mark.slow
def test_a_model_that_is_too_large_trains_adapters_and_is_stored_in_bf16(gemma, tmp_path, monkeypatch):
    before = load_file(gemma / "model.safetensors")
    monkeypatch.setattr("gen.training.job.free_memory", lambda _: 4 * sum(map(torch.numel, before.values())))
    config = toy.settings(gemma, tmp_path, [row | {"target": "bal"} for row in toy.rows(32)])
    gen.train(config | {"training": {"max_steps": 20, "learning_rate": 0.02, "gradient_checkpointing": True}})
    after = load_file(tmp_path / "run/model.safetensors")
    assert {tensor.dtype for tensor in after.values()} == {torch.bfloat16}
    changed = {name for name in before if not torch.equal(after[name], before[name].bfloat16())}
    assert changed == {name for name in before if name.endswith("_proj.weight")}
    for setting in ("precision=auto", "precision=fp32", "precision=int8", "engine=ctranslate2"):
        assert gen.load(tmp_path / "run", [f"decoding.{setting}"]).predict(["bis bol"]) == ["bal"]
    with pytest.raises(gen.GenError, match="bf16_weights needs LoRA"):
        gen.train(config, ["training.bf16_weights=true", "training.lora.r=0", f"output={tmp_path / 'other'}"])


@pytest.mark.slow
def test_smollm_answers_from_examples_with_no_training(tmp_path):
    capitals = {"France": "Paris", "Italy": "Rome", "Spain": "Madrid", "Egypt": "Cairo"}
    rows = [{"source": f"capital of {country}", "target": city} for country, city in capitals.items()]
    config = toy.settings(SMOLLM, tmp_path, rows) | {"training": {"epochs": 0}}
    gen.train(config, ["decoding.engine=transformers"])
    run = gen.load(tmp_path / "run")
    assert run.predict(["capital of Japan", "capital of Germany"]) == ["Tokyo", "Berlin"]
