"""Only the start of a long text is tokenized, and it gives the tokens that the whole text gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

import gen
from gen.config.schema import Retrieval
from gen.corpus.corpus import QUERY_CHARACTERS, Corpus
from gen.models.coverage import Readability
from retrieval import Retriever
from retrieval.documents import Document, Documents
from templates.text import tokens
from templates.text.tokens import LiteralTokenizer, one_line, with_byte_fallback, with_plain_line_breaks
from tests import toy

pytestmark = pytest.mark.slow

TOYS = [toy.save_t5, toy.save_mt5, toy.save_bart, toy.save_bert, toy.save_t5gemma, toy.save_tohoku, toy.save_byt5]
NAMES = ["google-t5/t5-small", "sentence-transformers/all-MiniLM-L6-v2"]
REAL = [pytest.param(name, marks=pytest.mark.slow) for name in NAMES]
PARTS = [
    "bal ",
    "ban, red. ",
    "internationalisation ",
    "a",
    "bal",
    "1",
    "=",
    "東京で大雨です。",
    "ｶﾞｽ ",
    "e\u0301",
    "😀 ",
]
PARTS += [" ", "\r\n", "\t\u3000", "\u200b", "\u200b ", "\x01", "\u00ad", "\ufffd", "</s>", "[SEP] "]
RUNS = st.builds(str.__mul__, st.sampled_from(PARTS), st.sampled_from([1, 2, 7, 33, 99, 101, 250, 1001]))
TEXTS = st.lists(RUNS, min_size=1, max_size=8).map("".join)


@pytest.fixture(scope="module", params=[*TOYS, *REAL])
def literal(request, tmp_path_factory):
    name = request.param(tmp_path_factory.mktemp("model")) if callable(request.param) else request.param
    return LiteralTokenizer(with_byte_fallback(AutoTokenizer.from_pretrained(name)))


def assert_same_start(literal, text, count, spaced):
    (start,) = literal.encode_starts([text], count, spaced)
    (whole,) = literal.encode([spaced(text)])
    assert spaced(text).startswith(start.text)
    assert start.encoding.ids[:count] == whole.ids[:count]
    assert start.encoding.offsets[:count] == whole.offsets[:count]
    return start


@settings(max_examples=40)
@given(TEXTS, TEXTS, st.integers(1, 200), st.sampled_from([one_line, with_plain_line_breaks]))
def test_the_first_tokens_are_those_of_the_whole_text(literal, first, second, count, spaced):
    assert_same_start(literal, first + "bal ban " * 70 + second, count, spaced)


@pytest.mark.parametrize(
    "text",
    [
        "bal ban, red. " * 3000,
        "東京で大雨です。bal大阪は強風。" * 3000,
        "balbanred" * 3000 + " bal" * 9000,
        " \n" * 6000 + "bal ban " * 30_000,
        "\u200b\x01" * 4480 + "bal" * 50 + " ban" * 40_000,
    ],
    ids=["words", "japanese", "one long word", "whitespace", "removed characters"],
)
def test_so_they_are_past_the_lookahead(literal, text, monkeypatch):
    monkeypatch.setattr(tokens, "_LOOKAHEAD", 9000)
    if literal._backend is None:
        text = text[:30_000]  # these tokenizers run in Python
    assert_same_start(literal, text, 20, one_line)


@pytest.fixture
def longest(monkeypatch):
    """The length of the longest text that the tokenizer and the search have been given."""
    lengths = {"tokenized": 0, "searched": 0}
    encode = LiteralTokenizer.encode
    search = Retriever._best

    def encoded(self, texts, **options):
        texts = list(texts)
        lengths["tokenized"] = max([lengths["tokenized"], *map(len, texts)])
        return encode(self, texts, **options)

    def searched(self, queries, *arguments):
        lengths["searched"] = max([lengths["searched"], *map(len, queries)])
        return search(self, queries, *arguments)

    monkeypatch.setattr(LiteralTokenizer, "encode", encoded)
    monkeypatch.setattr(Retriever, "_best", searched)
    return lengths


@pytest.mark.parametrize("task", ["seq2seq", "classify"])
@pytest.mark.parametrize("part", ["bal ban ", "balban,"])
def test_training_and_prediction_read_only_the_start(t5, tmp_path, longest, task, part):
    text = part * 40_000
    rows = toy.rows(8) if task == "seq2seq" else toy.labelled_rows(8)
    rows.append(rows[0] | ({"source": text, "target": text} if task == "seq2seq" else {"text": text}))
    run = gen.train(toy.settings(t5, tmp_path, rows) | {"task": task}, ["retrieval.k=1"])
    whole, start = run.predict([text, text[:200_000]], explain=True)
    assert whole["model_input"] == start["model_input"]
    assert 0 < longest["tokenized"] <= 100_001
    assert longest["searched"] == QUERY_CHARACTERS


def test_a_long_training_row_is_not_copied_for_each_query_that_finds_it(tmp_path):
    rows = toy.rows(100)
    text = " ".join(row["source"] for row in rows) * 100
    documents = Documents.memory_mapped([Document(text, "red")], tmp_path)
    corpus = Corpus(Retrieval(k=1), "en", documents)
    found = list(corpus.candidates([Document(row["source"], "") for row in rows], 1, None))
    assert all(hit.source == text for (hit,) in found)
    assert len({id(hit.source) for (hit,) in found}) == 1


def test_the_readability_of_a_long_text_is_judged_from_all_over_it(t5):
    readability = Readability(LiteralTokenizer(AutoTokenizer.from_pretrained(t5)), "t5")
    assert readability.is_unreadable(["bal " * 100_000 + "東京" * 100_000])
    assert not readability.is_unreadable(["東京" * 100_000 + "bal " * 400_000])
