import json

import datasets
import pytest

from gen import GenError

ANN = [("Ann Lee flew", "Ann Lee (PER)")]
TOKENS = ["Ann", "Lee", "flew"]


@pytest.mark.parametrize(
    "row",
    [
        {"tokens": TOKENS, "ner_tags": ["B-PER", "I-PER", "O"]},
        {"Words": TOKENS, "Labels": ["B-PER", "E-PER", "O"]},
        {"tokens": TOKENS, "tags": ["PER", "PER", "O"]},
        {"tokens": TOKENS, "ner_tags": [1, 2, 0], "pos_tags": [22, 22, 38]},
        {"text": "Ann Lee flew", "tokens": TOKENS, "labels": ["B-PER", "I-PER", "O"]},
        {"tokenized_text": TOKENS, "ner": [[0, 1, "PER"]]},
    ],
)
def test_lists_of_tokens(read, saved, row):
    assert read("a.jsonl", saved(json.dumps(row) + "\n"), "ner.tags=[O, B-PER, I-PER]") == ANN


def test_numbers_take_their_names_from_parquet_or_else_need_the_setting(read, tmp_path, cli):
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER", "I-PER"]))
    features = datasets.Features({"tokens": datasets.Sequence(datasets.Value("string")), "ner_tags": tags})
    rows = datasets.Dataset.from_dict({"tokens": [TOKENS], "ner_tags": [[1, 2, 0]]}, features)
    rows.to_parquet(tmp_path / "a.parquet")
    rows.to_json(tmp_path / "a.jsonl")
    assert read("a.parquet", None) == ANN
    assert "Ann Lee (PER)" in cli("init", tmp_path / "a.parquet").err
    assert "ner.tags=[O, B-PER" in cli("init", tmp_path / "a.jsonl").error


@pytest.mark.parametrize(
    "content",
    [
        "Sentence #,Word,POS,Tag\nSentence: 1,Ann,NNP,B-PER\n,Lee,NNP,I-PER\n,flew,VBD,O\nSentence: 2,NA,NN,O\n",
        "sentence_id,words,labels\n0,Ann,B-PER\n0,Lee,I-PER\n0,flew,O\n1,NA,O\n",
        "sentence_id, word, tag\n0, Ann, B-PER\n0, Lee, I-PER\n0, flew, O\n1, NA, O\n",
    ],
)
def test_a_table_with_one_token_in_each_row(read, saved, content):
    assert read("a.csv", saved(content)) == [*ANN, ("NA", "")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"tokens": TOKENS, "ner_tags": ["O"]}, "3 tokens, and 1 tags"),
        ({"tokens": TOKENS, "ner_tags": [0, 0, 7]}, "the tag 7 has no name"),
        ({"tokens": TOKENS, "ner_tags": [0, 0, -100]}, "'-100' is no tag"),
        ({"tokens": TOKENS, "ner": [[2, 3, "PER"]]}, "outside its 3 tokens"),
        ({"tokens": "Ann", "ner_tags": ["O"]}, "not a list"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    content = json.dumps({"tokens": ["a"], "ner_tags": ["O"]}) + "\n" + json.dumps(row)
    with pytest.raises(GenError, match=f"a.jsonl, line 2: .*{message}"):
        read("a.jsonl", content, "ner.tags=[O]")
