import random

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from gen.metrics.labels import SpanF1
from templates import Recognizer
from tests import toy

pytestmark = pytest.mark.slow

LABELS = {"PER": "red", "LOC": "green"}
TEMPLATES = {"entity": "{span} black {label} .", "none": "{span} white ."}
TEST_ROWS = toy.entity_rows(40, seed=1)
TEXTS = [row["text"] for row in TEST_ROWS]


def recognizer_for(model, tokenizer, labels=LABELS, **settings):
    return Recognizer(model, tokenizer, labels, **{"templates": TEMPLATES, "max_words": 3} | settings)


def gold_spans(row):
    return [tuple(entity.values()) for entity in row["entities"]]


def lessons(recognizer, rows):
    return [example for row in rows for example in recognizer.lessons(row["text"], gold_spans(row))]


def train(folder, rows, steps=250, **settings):
    random.seed(0)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder, dropout=0), AutoTokenizer.from_pretrained(folder)
    recognizer, optimizer = recognizer_for(model.train(), tokenizer, **settings), torch.optim.Adam(model.parameters())
    examples = lessons(recognizer, rows)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.005 * (1 - step / steps)
        recognizer.loss(random.sample(examples, 16)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    return model.eval(), tokenizer


def found(recognizer, texts=TEXTS):
    return [[(each.start, each.end, each.label) for each in entities] for entities in recognizer.find(texts)]


def scores(recognizer):
    return SpanF1().evaluate(list(map(gold_spans, TEST_ROWS)), found(recognizer))


@pytest.fixture(scope="module")
def trained(bart):
    return train(bart, toy.entity_rows(600))


def test_the_fast_search_finds_what_was_taught(trained):
    assert scores(recognizer_for(*trained))["f1"] > 95


def test_pruning_changes_nothing_above_the_threshold(trained):
    assert found(recognizer_for(*trained)) == found(recognizer_for(*trained, prune=0))


def test_the_papers_loss_teaches_the_exhaustive_search(bart):
    parts = train(bart, toy.entity_rows(600), steps=500, loss="paper", negative_ratio=3)
    assert scores(recognizer_for(*parts, search="exhaustive"))["f1"] > 80


@pytest.mark.parametrize("search", ["fast", "exhaustive"])
def test_the_tree_finds_what_one_row_per_template_finds(untrained, tokenizer, search):
    settings = {"search": search, "threshold": 0, "nested": True, "normalize": search == "fast", "prune": 0}
    settings["templates"] = {"entity": "{span} {label}", "none": "{span} white black white black white"}
    tree, rows = (recognizer_for(untrained, tokenizer, tree=tree, **settings).find(TEXTS[:4]) for tree in (True, False))
    assert any(tree)
    for ours, plain in zip(tree, rows, strict=True):
        assert [(each.start, each.end, each.label) for each in ours] == [(e.start, e.end, e.label) for e in plain]
        assert [each.score for each in ours] == pytest.approx([each.score for each in plain], rel=1e-3)


@pytest.mark.parametrize("loss", ["choices", "paper"])
def test_the_tree_has_the_gradients_of_one_row_per_template(untrained, tokenizer, loss):
    def gradient(tree):
        recognizer = recognizer_for(untrained, tokenizer, tree=tree, loss=loss)
        parts = torch.autograd.grad(
            recognizer.loss(lessons(recognizer, TEST_ROWS[:6])), list(untrained.parameters()), materialize_grads=True
        )
        return torch.cat([part.flatten() for part in parts])

    tree, rows = gradient(True), gradient(False)
    assert (tree - rows).norm() < 1e-4 * rows.norm()


def test_a_label_is_not_favoured_or_punished_for_the_tokens_of_its_word(bart):
    labels = {"PER": "red", "LOC": "green blue pink grey brown"}
    parts = train(bart, toy.entity_rows(600), steps=400, labels=labels)
    for search in ("fast", "exhaustive"):
        by_label = scores(recognizer_for(*parts, labels, search=search))["by_label"]
        assert min(each["recall"] for each in by_label.values()) > 90


def test_an_entity_is_found_once_wherever_it_stands_in_a_long_text(trained):
    recognizer, name = recognizer_for(*trained, window=12), " ".join(toy.PEOPLE[:2])
    words = random.Random(0).choices(toy.FILLERS, k=5000)
    texts = [" ".join([*words[:before], name, *words[before:30]]) for before in [*range(1, 30), 5000]]
    assert found(recognizer, texts) == [[(text.index(name), text.index(name) + len(name), "PER")] for text in texts]


def test_offsets_point_into_the_text_as_it_was_given(trained):
    (first, second), filler = toy.PEOPLE[:2], toy.FILLERS[0]
    text = f"\ufeff {filler}\t\u3000{first}  {second}\r\n{filler}"
    ((entity,),) = recognizer_for(*trained).find([text])
    assert entity.text == text[entity.start : entity.end] == f"{first}  {second}"


def test_texts_without_words_have_no_entities(trained):
    assert recognizer_for(*trained).find(["", " \n", "\u200b"]) == [[], [], []]


def test_template_sets_vote(bart):
    templates = [TEMPLATES, {"entity": "pink {span} grey {label}", "none": "pink {span} brown"}]
    parts = train(bart, toy.entity_rows(600), steps=400, templates=templates)
    for sets in (templates, templates[:1], templates[1:]):
        assert scores(recognizer_for(*parts, templates=sets))["f1"] > 90


def test_unmarked_entities_are_not_taught_as_negatives(bart):
    rng = random.Random(0)
    rows = [
        row | {"entities": [entity for entity in row["entities"] if rng.random() < 0.35]}
        for row in toy.entity_rows(1500)
    ]
    plain, told = (scores(recognizer_for(*train(bart, rows, unmarked=share)))["f1"] for share in (0, 0.65))
    assert plain < 50 < 85 < told


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda parts: recognizer_for(*parts).find("a text"), "a list of strings"),
        (lambda parts: recognizer_for(*parts).lessons("abc", [(0, 1, "ORG")]), "'ORG' is not one of"),
        (lambda parts: recognizer_for(*parts).lessons("abc", [(1, 9, "PER")]), "Offsets count characters"),
        (lambda parts: recognizer_for(*parts, window=6), "only 4 tokens"),
        (lambda parts: recognizer_for(*parts, prun=0), "prun"),
    ],
)
def test_a_wrong_call_is_refused(trained, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(trained)


def test_labels_that_the_tokenizer_cannot_tell_apart_are_refused(t5):
    parts = AutoModelForSeq2SeqLM.from_pretrained(t5), AutoTokenizer.from_pretrained(t5)
    with pytest.raises(ValueError, match="cannot tell 地名 from 人名"):
        recognizer_for(*parts, ["人名", "地名"])
