import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM

import gen
from gen.decoding.generator import Generator
from gen.models.backbone import Backbone
from gen.models.loading import load_model, load_tokenizer
from gen.tasks.loading import load_config
from gen.tasks.objectives import TargetObjective
from gen.types import TargetExample
from tests import toy

pytestmark = pytest.mark.slow


def test_the_loss_without_padding_is_the_models_own(model, tmp_path):
    config = load_config(toy.settings(model, tmp_path))
    tokenizer = load_tokenizer(model, config)
    loaded = load_model(model, tokenizer, config).eval()
    texts = [[row[side] for row in toy.rows(6)] for side in ("source", "target")]
    batch = tokenizer(texts[0], text_target=texts[1], padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    examples = list(map(TargetExample, tokenizer(texts[0]).input_ids, tokenizer(text_target=texts[1]).input_ids))
    objective = TargetObjective(Generator(Backbone(loaded, tokenizer), config), config)
    total = objective.loss(examples)
    torch.testing.assert_close(total / sum(map(objective.weight, examples)), loaded(**batch).loss)


@pytest.mark.parametrize("family", ["t5", "bart", "mbart", "xlm_roberta", "bert"])
@pytest.mark.parametrize(("task", "rows"), [("seq2seq", toy.rows(16)), ("ner", toy.entity_rows(16))])
def test_gradient_checkpointing_changes_no_weight(family, tmp_path_factory, tmp_path, task, rows):
    model = getattr(toy, f"save_{family}")(tmp_path_factory.mktemp(family))
    config = toy.settings(model, tmp_path, rows) | {"task": task}
    plain = gen.train(config).model
    other = gen.train(config, ["training.gradient_checkpointing=true", f"output={tmp_path / 'other'}"]).model
    torch.testing.assert_close(plain.state_dict(), other.state_dict())


@pytest.mark.parametrize(("task", "rows"), [("seq2seq", toy.rows(16)), ("ner", toy.entity_rows(16))])
def test_a_lora_run_is_merged_and_opens_like_any_other(model, tmp_path, task, rows):
    run = gen.train(toy.settings(model, tmp_path, rows) | {"task": task}, ["training.lora.r=1", "training.max_steps=4"])
    before = AutoModelForSeq2SeqLM.from_pretrained(model).state_dict()
    after = load_file(tmp_path / "run/model.safetensors")
    changes = {name: weight - before[name] for name, weight in after.items() if not name.startswith("span_proposer")}
    processes = {int(torch.linalg.matrix_rank(each, atol=1e-5)) for each in changes.values() if each.ndim == 2}
    assert processes == {0, 1}
    assert not list((tmp_path / "run").glob("adapter*"))
    assert len(run.predict(rows)) == len(rows)


def test_examples_are_tokenised_once_for_each_data_and_setting(config, tmp_path, monkeypatch):
    monkeypatch.setenv("GEN_CACHE", str(tmp_path / "cache"))

    def is_cached(name, *overrides):
        gen.train(config, [f"output={tmp_path / name}", "training.epochs=0", "training.max_steps=null", *overrides])
        log = (tmp_path / name / "train.log").read_text()
        assert "train: 32 examples" in log
        return "examples are read from" in log

    assert [is_cached("a"), is_cached("b", "training.batch_size=2"), is_cached("c", "lengths.source=5")] == [0, 1, 0]
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(32, seed=1))
    assert not is_cached("d")


def test_running_out_of_memory_names_the_remedy(config, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(TargetObjective, "loss", fail)
    with pytest.raises(gen.GenError, match=r"training\.gradient_checkpointing"):
        gen.train(config)
