"""Small T5s from the hub, whose weights behave as no random ones do."""

import json
from itertools import product

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

import gen
from tests import toy

pytestmark = pytest.mark.slow

# More places than goods: neighbours then share the place, and the good has to be read from the source.
GOODS = ["copper", "wheat", "coffee", "sugar", "rubber", "cotton"]
PLACES = ["Brazil", "Canada", "Japan", "France", "Kenya", "India", "Peru", "Spain"]


def stories(goods):
    return [
        {
            "article": f"Traders in {place} said that the price of {good} rose again.",
            "headline": f"{good} up in {place}",
        }
        for good, place in product(goods, PLACES)
    ]


def test_train_move_generate_evaluate(cli, tmp_path):
    config = toy.settings("google-t5/t5-small", tmp_path, stories(GOODS))
    config["data"]["fields"] = {"source": "article", "target": "headline"}
    config |= {
        "retrieval": {"k": 2},
        "training": {"max_steps": 24, "batch_size": 4, "learning_rate": 1e-3, "dropout": 0},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    assert cli("train", "--config", tmp_path / "config.yaml").status == 0

    moved, test = (tmp_path / "run").rename(tmp_path / "moved"), tmp_path / "test.jsonl"
    (tmp_path / "train.jsonl").unlink()
    toy.write_jsonl(test, stories(["rice"]))
    for beams in (1, 2, 3):  # a search that stops too early gives "rice up"
        rows = cli("generate", "--run", moved, "--input", test, "--output", "-", f"decoding.num_beams={beams}").rows
        assert rows[0]["prediction"] == "rice up in Brazil"
    metrics = cli("evaluate", "--run", moved, "--input", test).json
    assert metrics["rouge1"] > 90 > metrics["baselines"]["nearest_neighbour"]["rouge1"] == 75


@pytest.mark.parametrize("model", ["google-t5/t5-small", "google/flan-t5-small"])  # a tied head, and its own
def test_new_characters_take_little_probability_from_text_without_them(model, tmp_path):
    plain = stories(GOODS)
    rows = [{"source": row["article"], "target": row["headline"]} for row in plain]
    rare = {"source": "Prices rose.", "target": "<\\^`{}~±·úőŁ⁶∞└中文斯是测福词试"}
    run = gen.train(toy.settings(model, tmp_path, [*rows, rare]), ["training={epochs: 0, max_steps: null}"])
    added = run.tokenizer.convert_tokens_to_ids(list(rare["target"]))
    assert run.tokenizer.unk_token_id not in added

    sources, targets = ([row[key] for row in rows[::8]] for key in ("source", "target"))
    batch = run.tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = run.model(**batch).logits[batch["labels"] != run.tokenizer.pad_token_id]
    assert logits.softmax(-1)[:, added].sum(-1).mean() < 0.01


def test_flan_t5_answers_as_before_when_added_characters_outgrow_its_spare_rows(tmp_path):
    """Its tables have 28 spare rows, and its output layer is not tied to its embeddings."""
    name = "google/flan-t5-small"
    rows = [{"source": row["article"], "target": row["headline"]} for row in stories(GOODS)]
    rare = {"source": "Prices rose.", "target": "".join(map(chr, range(0x2190, 0x21C0)))}  # 48 arrows
    gen.train(toy.settings(name, tmp_path, [*rows, rare]), ["training={epochs: 0, max_steps: null}"])
    run = gen.load(tmp_path / "run")
    pretrained = AutoModelForSeq2SeqLM.from_pretrained(name)
    assert len(run.tokenizer) > pretrained.config.vocab_size

    question = "What is the capital of Japan?"
    batch = run.tokenizer([question], text_target=["tokyo"], return_tensors="pt")
    with torch.no_grad():
        assert float(run.model(**batch).loss) == pytest.approx(float(pretrained(**batch).loss), abs=0.05)
    written = pretrained.generate(batch["input_ids"], max_new_tokens=8)[0]
    assert run.predict([question]) == [run.tokenizer.decode(written, skip_special_tokens=True)]
    assert run._predictor.generator.choice.name == "CTranslate2"
