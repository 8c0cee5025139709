from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen import GenError
from gen.models.backbone import Traits
from gen.models.loading import load_model, load_tokenizer
from gen.models.tokenization import PromptEncoder
from gen.tasks.loading import load_config
from gen.types import Prompt
from tests import toy

T5_SMALL = "google-t5/t5-small"
words = st.lists(st.sampled_from([*toy.WORDS[:9], "Oil", "1,200", "a.b", "-"]), min_size=1, max_size=6).map(" ".join)


@cache
def parts(model, *overrides):
    config = load_config({"task": "seq2seq", "model": model, "output": "o", "data": {"train": "t"}}, overrides)
    tokenizer = load_tokenizer(model, config)
    return PromptEncoder(tokenizer, Traits.of(load_model(model, tokenizer, config), tokenizer), config), tokenizer


def encode(model, prompt, *overrides):
    encoder, tokenizer = parts(model, "lengths={source: 64, target: 8}", *overrides)
    return encoder.prompts([prompt])[0], tokenizer


@given(source=words, examples=st.lists(words, max_size=3), separator=st.sampled_from([" ", " | ", "</s>", " </s> "]))
def test_encoding_in_pieces_equals_tokenising_the_joined_text(model, source, examples, separator):
    encoded, tokenizer = encode(model, Prompt(source, examples), f"retrieval.separator={separator}")
    assert encoded.text == separator.join([source, *examples])
    assert encoded.ids == tokenizer(encoded.text).input_ids


@pytest.mark.parametrize("special", ["</s>", "<s>", "<pad>", "<extra_id_0>", "<mask>"])
def test_special_tokens_in_users_text_stay_text(model, special):
    encoded, tokenizer = encode(model, Prompt(f"red {special} green", [f"{special}blue"]))
    # transformers 5.17 lists the toy tokenizer's own words as special too.
    control = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id, *tokenizer("red green").input_ids[:-1][-2:]}
    assert [token for token in encoded.ids if token in control] == tokenizer("").input_ids
    assert "green" in tokenizer.decode(encoded.ids)


@pytest.mark.slow
def test_the_separator_may_be_a_special_token():
    prompt = Prompt("a <extra_id_0> b", ["c", "d"])
    encoded, tokenizer = encode(T5_SMALL, prompt, "retrieval.separator=<extra_id_0>")
    assert encoded.ids.count(tokenizer.convert_tokens_to_ids("<extra_id_0>")) == 2


def test_a_separator_that_the_model_cannot_read_is_refused(t5):
    with pytest.raises(GenError, match=r"retrieval\.separator '☃' is unknown"):
        encode(t5, Prompt("a"), "retrieval.separator=☃")


@pytest.mark.parametrize("length", [8, 128])
def test_a_long_source_is_cut_and_its_examples_are_not(model, length):
    examples = ["red green", "blue", "black white"]
    encoded, tokenizer = encode(model, Prompt("bal " * 5000, examples), f"lengths.source={length}")
    assert encoded.was_truncated
    assert tokenizer.decode(encoded.ids, skip_special_tokens=True) == encoded.text
    assert encoded.text.endswith(" red green blue black white")
    assert len(encoded.ids) <= length + len(tokenizer.tokenize(" red green blue black white"))


def test_examples_and_source_together_fit_barts_positions(bart):
    encoded, _ = encode(bart, Prompt("bal " * 500, ["red " * 40]), "lengths.source=128")
    assert len(encoded.ids) == 128
    encoded, _ = encode(bart, Prompt("bal " * 500, ["red " * 200] * 2), "lengths.source=128")
    assert (len(encoded.ids), encoded.text.count("red"), encoded.examples_truncated) == (128, 62, 2)
    with pytest.raises(GenError, match=r"lengths\.source is 129"):
        encode(bart, Prompt("bal"), "lengths.source=129")


@given(text=st.text("a 東😀é\n", min_size=1), length=st.sampled_from([4, 5, 6, 9, 20]))
def test_a_cut_never_splits_a_character(bart, text, length):
    encoded, tokenizer = encode(bart, Prompt(text), f"lengths.source={length}")
    assert len(encoded.ids) <= length
    assert tokenizer.decode(encoded.ids, skip_special_tokens=True).rstrip() == encoded.text
    assert " ".join(text.split()).startswith(encoded.text)


def test_a_cut_target_still_ends(model):
    encoder, tokenizer = parts(model, "lengths={source: 64, target: 8}")
    short, long = encoder.targets(["red", "red " * 50])
    assert (short.ids, short.was_truncated) == (tokenizer(text_target="red").input_ids, False)
    assert (len(long.ids), long.ids[-1], long.was_truncated) == (8, tokenizer.eos_token_id, True)
