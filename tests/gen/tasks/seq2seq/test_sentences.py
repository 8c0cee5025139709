"""Selecting the sentences of a long source."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gen
from gen.tasks.seq2seq.sentences import SentenceSelector, split_sentences
from tests import toy

SELECTOR = SentenceSelector.learn([("こんにちは。大雨が降った。以上。", "大雨"), ("", "")], "ja")


def tickets(count, key_positions, seed=0):
    """Of twelve sentences, the one that starts with `red` has the target."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        sentences = [" ".join(rng.sample(toy.FILLERS, 4)) for _ in range(11)]
        target = " ".join(rng.sample(toy.PEOPLE, 3))
        sentences.insert(rng.choice(key_positions), f"red {target}")
        rows.append({"source": ". ".join(sentences) + ".", "target": target})
    return rows


@given(st.text("aB .!。」\n雨", max_size=30).map(lambda text: text * 20), st.integers(1, 300))
def test_splitting_loses_only_blank_sentences_and_a_selection_keeps_the_order(text, characters):
    sentences = split_sentences(text)
    assert "".join("".join(sentences).split()) == "".join(text.split())
    assert all(len(sentence) <= 401 for sentence in sentences)
    selected = SELECTOR.selected(text, characters)
    remaining = iter(text)
    assert all(character in remaining for character in selected)
    assert bool(selected.strip()) == bool(text.strip())


@pytest.mark.slow
@pytest.mark.parametrize(("key_positions", "selects"), [(range(12), True), ([0], False)])
def test_the_model_reads_the_sentence_that_matters_wherever_it_is(config, tmp_path, key_positions, selects):
    toy.write_jsonl(tmp_path / "train.jsonl", tickets(120, key_positions))
    run = gen.train(config)
    rows = tickets(5, [11], seed=1)
    for row, found in zip(rows, run.predict(rows, explain=True), strict=True):
        assert (row["target"] in found["model_input"]) == selects
        assert "truncated" in found["warnings"]
    short = run.predict("bal bel. red bil.", explain=True)
    assert (short["model_input"], "blank" in short["warnings"]) == ("bal bel. red bil.", False)
    predictor = run._predictor
    items = predictor.items([predictor.task.row_type(**row) for row in rows])
    examples = predictor.task.objective(predictor.generator).examples(items, "train")
    assert ["red" in run.tokenizer.decode(example.source) for example in examples] == [selects] * len(rows)
