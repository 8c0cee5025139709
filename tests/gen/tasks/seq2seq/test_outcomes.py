"""What the search makes of given beams: the text that it returns, and its warnings."""

from types import SimpleNamespace

import pytest

from gen.decoding.generator import Job
from gen.models.tokenization import Encoded
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.prompts import Fitted
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.tasks.seq2seq.search import TextSearch
from gen.types import Hypothesis, Item, Retrieved
from retrieval.grounding.facts import Facts

TRAIN = {
    "en": [
        (f"Today {firm} said it will pay {cents} cents, its board's plan.", f"{firm} pays {cents} cents on hold")
        for cents, firm in enumerate(["Norvik", "Acme", "Orbit"], start=11)
    ],
    "ja": [(f"{city}で大雨が降った。", f"{city}で大雨") for city in ("札幌", "福岡", "横浜")],
}
SOURCE = "Today Zesuti said that it will pay forty-two cents of the firm's profit to holders."
UNKNOWN_LETTERS = "ñúãřÞøễịằ山田太郎髙"
FREE = "Zesuti sets payout of 42 cents for holders"


def outcome(beams, within=(), source=SOURCE, language="en", limit=None, neighbour=None, has_ended=True):
    """The outcome of a row for which the free search finds `beams`, and the constrained search finds `within`."""

    def found(texts):
        return lambda *_: [[Hypothesis(text, -rank, has_ended) for rank, text in enumerate(texts)]]

    generator = SimpleNamespace(
        encode=lambda prompts, job: [Encoded([], prompt.source, False) for prompt in prompts],
        encoder=SimpleNamespace(is_unknown_letter=UNKNOWN_LETTERS.__contains__),
        generate_until=found(beams),
        generate_within=found(within),
    )
    config = Seq2SeqConfig(
        task="seq2seq", model="model", output="run", data={"train": "train.jsonl"}, language=language
    )
    fitted = Fitted(facts=Facts.learn(TRAIN[language], language, language))
    item = Item(Seq2SeqRow(source=source, max_characters=limit), [Retrieved(0, neighbour, 1)] if neighbour else [])
    (result,) = TextSearch(config, fitted, generator).outcomes([item], Job())
    return result.prediction, sorted(result.warnings)


def test_a_name_of_a_training_row_is_removed_without_any_neighbour():
    assert outcome(["Norvik pays 42 cents", "Orbit pays 42 cents"]) == ("pays 42 cents", ["unsupported"])
    assert outcome(["札幌で大雪", "福岡で大雪"], source="大雪が降った。", language="ja") == ("で大雪", ["unsupported"])


def test_any_other_name_is_kept_with_a_warning():
    assert outcome(["Vexor pays 42 cents", "Helio pays 42 cents"]) == ("Vexor pays 42 cents", ["unsupported"])
    assert outcome(["Norvik pays Vexor"]) == ("pays Vexor", ["unsupported"])


def test_a_beam_that_needs_no_repair_is_preferred():
    assert outcome(["Norvik pays 42 cents", "Vexor pays 42 cents", FREE]) == (FREE, [])


def test_a_neighbours_number_is_removed_in_any_spelling():
    assert outcome(["Zesuti pays 6 cents"], neighbour="Acme pays six cents") == ("Zesuti pays cents", ["unsupported"])
    assert outcome(["Zesuti pays 6 cents"]) == ("Zesuti pays 6 cents", ["unsupported"])


def test_a_text_that_was_stopped_at_the_token_limit_has_a_warning():
    assert outcome([FREE], has_ended=False) == (FREE, ["truncated"])


@pytest.mark.parametrize(
    "ending", ["sy", "s", "4", "9", "4 cents", "42cm", "42%", "payout .", "hold", "ce", "of-", "xq of"]
)
def test_a_limit_is_not_filled_with_a_fragment(ending):
    fragment = f"Zesuti sets {ending}"
    assert outcome([FREE], [fragment, "Zesuti pays 42 cents"], limit=22) == ("Zesuti pays 42 cents", ["truncated"])
    assert outcome([FREE], [fragment], limit=20) == ("Zesuti sets payout", ["truncated"])


@pytest.mark.parametrize(
    ("free", "limit", "expected"),
    [
        ("Zesuti sells 1.5 million shares", 18, "Zesuti sells"),
        ("Zesuti sets long-term plan", 18, "Zesuti sets"),
        ("Zesuti pays, board says", 12, "Zesuti pays"),
        ("Zesuti pays 42% more", 15, "Zesuti pays 42%"),
        (FREE, 3, ""),
    ],
)
def test_the_free_text_is_truncated_only_after_a_whole_word(free, limit, expected):
    assert outcome([free], [""], limit=limit)[0] == expected


@pytest.mark.parametrize(
    ("fragment", "expected"),
    [("東京で大雨が降っ", "東京で大雨が"), ("東京で大雨、ハリ", "東京で大雨が"), ("東京で大雨が観", "東京で大雨が")],
)
def test_japanese_words_are_whole_too(fragment, expected):
    source = "東京で大雨が降った。ハリケーンが観測された。"
    assert outcome(["東京で大雨が降った"], [fragment], source, "ja", limit=8) == (expected, ["truncated"])


REFUND_SOURCE = "Refund it. Order 55123, I paid $1,242.50. Thanks, Anna Smith-Jones"
REFUND = "Refund of $1,242.50 for Anna Smith-Jones, order 55123"


@pytest.mark.parametrize(
    ("within", "limit", "expected"),
    [
        ("Refund of $12.50 for Anna", 26, "Refund of $1,242.50"),
        ("Refund of $1,242.50 for Anna Smith, order 55123", 50, "Refund of $1,242.50 for Anna Smith-Jones"),
        ("Refund for Jones, order 55123", 30, "Refund of $1,242.50 for Anna"),
        ("Refund for Anna Smith-Jones", 30, "Refund for Anna Smith-Jones"),
    ],
)
def test_a_limit_damages_no_number_and_no_name(within, limit, expected):
    assert outcome([REFUND], [within], REFUND_SOURCE, limit=limit) == (expected, ["truncated"])


def test_within_a_limit_a_supported_start_wins_over_an_unsupported_text():
    assert outcome(["Zesuti pays holders and Vexor"], ["Zesuti pays Vexor"], limit=20) == (
        "Zesuti pays holders",
        ["truncated"],
    )


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("José Peña", "José Pea"),
        ("José Peña", "José pea"),
        ("Ana Núñez", "Ana Nez"),
        ("João Dvořák", "Joo Dvoák"),
        ("Søren Þórsson", "Sren órsson"),
        ("Nguyễn Thị Hằng", "Nguyn Th Hng"),
        ("peña@example.com", "pea@example.com"),
    ],
)
def test_letters_that_the_tokenizer_lacks_are_restored(name, written):
    assert outcome([f"Refund for {written}"], source=f"Refund it. I am {name}.") == (f"Refund for {name}", [])


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("Refund it. I am 山田太郎.", "Refund for , sorry"),
        ("Refund it. I am Peña or Peúa.", "Refund to pea"),
        ("Refund it. I am Peña. I lost a pea.", "Refund for a pea"),
        ("Refund it. My ña broke.", "Refund for a lamp"),
    ],
)
def test_a_word_that_cannot_be_restored_gives_a_warning(source, written):
    assert outcome([written], source=source) == (written, ["unreadable"])


@pytest.mark.parametrize(("limit", "expected"), [(19, "Refund for José"), (20, "Refund for José Peña")])
def test_restored_letters_count_towards_a_limit(limit, expected):
    found = outcome(["Refund for José Pea today"], ["Refund for José pea"], "Refund it. I am José Peña.", limit=limit)
    assert found == (expected, ["truncated"])


def test_a_code_and_a_currency_are_repaired():
    source = "Refund the ¥5000 on order 4471-2290-118."
    assert outcome(["Refund of $5000, order 4471-2290"], source=source) == ("Refund of ¥5000, order 4471-2290-118", [])
