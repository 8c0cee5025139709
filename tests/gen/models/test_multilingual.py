"""Tiny models of the real classes, with real tokenizers, trained until they know a Japanese toy task."""

from itertools import product

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import gen
from templates import Scorer
from tests import toy

pytestmark = pytest.mark.slow

SAVERS = {
    "mbart-cc25": toy.save_mbart,
    "mbart-50": toy.save_mbart50,
    "mt5": toy.save_mt5,
    "xlm-roberta": toy.save_xlm_roberta,
    "bert": toy.save_bert,
}
WITHOUT_OFFSETS = {
    "tohoku": toy.save_tohoku,
    "byt5": toy.save_byt5,
    "marian": toy.save_marian,
    "m2m100": toy.save_m2m100,
}
EVERY = SAVERS | WITHOUT_OFFSETS | {"nllb": toy.save_nllb, "t5gemma": toy.save_t5gemma}
ROWS = toy.japanese_rows()


@pytest.fixture
def train(tmp_path):
    def run(family, *overrides, rows=ROWS):
        (folder := tmp_path / family).mkdir()
        config = toy.settings(EVERY[family](folder), tmp_path, rows)
        steps = 80 if family in ("xlm-roberta", "bert", "tohoku") else 150
        steps = 300 if family in ("byt5", "marian", "t5gemma") else steps
        defaults = ["language=ja", "lengths.target=16", *toy.QUICK_LEARNING, f"training.max_steps={steps}"]
        return gen.train(config, [*defaults, *overrides])

    return run


@pytest.mark.parametrize("family", EVERY)
def test_headlines_come_back_as_they_were_written(train, family):
    assert train(family, "decoding.num_beams=2", "lengths.target=24").predict(ROWS) == [row["target"] for row in ROWS]


@pytest.mark.parametrize("family", [*SAVERS, "tohoku"])
def test_entities_are_found_with_the_japanese_templates(train, family):
    assert train(family, "task=ner", "decoding=null").evaluate(ROWS)["f1"] == 100


@pytest.mark.parametrize("family", ["mbart-cc25", "xlm-roberta", "tohoku"])
@pytest.mark.parametrize("task", ["qa", "match"])
def test_questions_and_pairs_are_learned(train, family, task):
    quicker = ["training.max_steps=110", "training.learning_rate=3e-3", "training.batch_size=18"]
    assert train(family, f"task={task}", "lengths.source=64", *quicker).evaluate(ROWS)["f1"] == 100


@pytest.mark.parametrize(
    ("family", "source", "target", "start"),
    [
        ("mbart-cc25", ["▁red", "</s>", "en_XX"], ["▁red", "</s>", "ja_XX"], ["ja_XX"]),
        ("mbart-50", ["en_XX", "▁red", "</s>"], ["ja_XX", "▁red", "</s>"], ["</s>", "ja_XX"]),
    ],
)
def test_a_saved_run_has_each_language_code_in_its_place(train, tmp_path, family, source, target, start):
    train(family, "language=en", "target_language=ja", "training.max_steps=1")
    tokenizer, model = (kind.from_pretrained(tmp_path / "run") for kind in (AutoTokenizer, AutoModelForSeq2SeqLM))
    pair, pieces = tokenizer("red", text_target="red", return_tensors="pt"), tokenizer.convert_ids_to_tokens
    assert (pieces(pair["input_ids"][0]), pieces(pair["labels"][0])) == (source, target)
    assert pieces(model.generate(pair["input_ids"])[0, : len(start)]) == start


def test_a_language_that_mbart_lacks_is_refused(train):
    with pytest.raises(gen.GenError, match=r"no code for the language sw\. Name the nearest of ar, cs"):
        train("mbart-cc25", "language=sw")


def test_a_model_that_wants_a_sentinel_does_not_get_to_write_one(train):
    run = train("mt5", "training.max_steps=1")
    favoured = torch.zeros(len(run.tokenizer))
    favoured[run.tokenizer.convert_tokens_to_ids("▁<extra_id_0>")] = 100
    with run.model.lm_head.register_forward_hook(lambda _, __, logits: logits + favoured):
        assert "extra_id" not in run.predict(ROWS[:1])[0]


def test_rare_characters_and_lookalikes_of_pieces_come_back_whole(train, tmp_path):
    rows = [{"source": "red", "target": "𠮷 <0x41>"}, {"source": "pink", "target": "<extra_id_0>"}]
    run = train("mt5", "lengths.target=24", rows=rows)
    assert run.predict(rows) == [row["target"] for row in rows]
    for tokenizer in (
        AutoTokenizer.from_pretrained(tmp_path / "run"),
        Scorer.from_pretrained(tmp_path / "mt5").tokenizer,
    ):
        assert tokenizer.decode(tokenizer("𠮷")["input_ids"]) == "𠮷</s>"


@pytest.mark.parametrize(
    ("family", "task"), sorted(set(product(WITHOUT_OFFSETS, ["classify", "match"])) - {("tohoku", "match")})
)
def test_a_model_without_offsets_learns_labels(train, family, task):
    quicker = [
        f"training.max_steps={40 if family == 'tohoku' else 200}",
        "training.learning_rate=3e-3",
        "training.batch_size=18",
    ]
    assert train(family, f"task={task}", "lengths.source=64", *quicker).evaluate(ROWS)["accuracy"] == 100


@pytest.mark.parametrize("task", ["ner", "qa"])
def test_a_model_that_cannot_copy_is_refused_for_spans(train, task):
    with pytest.raises(gen.GenError, match="cannot copy"):
        train("marian", f"task={task}")


@pytest.mark.parametrize(
    ("family", "language", "source", "target"),
    [
        ("m2m100", "pt-BR", "__pt__", "__ja__"),
        ("nllb", "ko", "kor_Hang", "jpn_Jpan"),
        ("nllb", "zh-TW", "zho_Hant", "jpn_Jpan"),
    ],
)
def test_the_languages_reach_m2m100_and_nllb(train, tmp_path, family, language, source, target):
    run = train(family, f"language={language}", "target_language=ja", "training.max_steps=1")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "run")
    pair = tokenizer("red", text_target="red", return_tensors="pt")
    firsts = [pair["input_ids"][0, 0], pair["labels"][0, 0], run.model.generate(pair["input_ids"])[0, 1]]
    assert tokenizer.convert_ids_to_tokens(firsts) == [source, target, target]
