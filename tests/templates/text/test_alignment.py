import unicodedata
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from templates.text.tokens import LiteralTokenizer, one_line
from tests import toy

SAVERS = {
    "tohoku": toy.save_tohoku,
    "tohoku-v3": partial(toy.save_tohoku, dictionary="unidic_lite"),
    "tohoku-char": partial(toy.save_tohoku, subwords="character"),
    "byt5": toy.save_byt5,
    "marian": toy.save_marian,
    "m2m100": toy.save_m2m100,
}
PIECES = [
    "東京",
    "で",
    "大雨",
    "。",
    " ",
    "bal",
    "Ａ",
    "㈱",
    "ｶﾞ",
    "𠮷",
    "😀",
    "e\u0301",
    "#",
    "##",
    "…",
    "\u200b",
    "鬱陶しい",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=10).map("".join).map(one_line)


@pytest.fixture(scope="module", params=SAVERS)
def tokenizer(request, tmp_path_factory):
    languages = {"tgt_lang": "ja"} if request.param == "m2m100" else {}
    return AutoTokenizer.from_pretrained(SAVERS[request.param](tmp_path_factory.mktemp("tokenizer")), **languages)


@given(text=TEXTS)
def test_the_ids_are_the_tokenizers_own_and_each_known_one_stands_at_its_offsets(tokenizer, text):
    literal = LiteralTokenizer(tokenizer)
    (encoding,), (target,) = literal.encode([text]), literal.encode([text], as_targets=True)
    assert literal.source_frame.around(encoding.ids) == tokenizer(text).input_ids
    assert literal.target_frame.around(target.ids) == tokenizer(text_target=text).input_ids
    assert [start for start, _ in encoding.offsets] == sorted(start for start, _ in encoding.offsets)
    for token, (start, end) in zip(tokenizer.convert_ids_to_tokens(encoding.ids), encoding.offsets, strict=True):
        if type(tokenizer).__name__ == "ByT5Tokenizer":
            assert ord(token) in text[start:end].encode()
        elif token != tokenizer.unk_token:
            assert token.removeprefix("##").strip("▁") in unicodedata.normalize("NFKC", text[start:end])


def test_special_tokens_stay_text_and_a_long_text_is_read_whole(tokenizer):
    literal, text = LiteralTokenizer(tokenizer), "東京で大雨。" * 5000
    (special, long) = literal.encode(["</s> [SEP] <pad> <extra_id_0>", text])
    assert not set(special.ids) & set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    assert {place for start, end in long.offsets for place in range(start, end)} == set(range(len(text)))
