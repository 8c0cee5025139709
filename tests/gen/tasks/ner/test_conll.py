import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.errors import GenError
from gen.tasks.ner.conll import read_conll, tagged_spans
from tests import toy

CLEAN = "hot B-Dish\ndog I-Dish\n# O\n\nNew B-Place-Name\n"
ROWS = [
    {"text": "hot dog #", "entities": [{"start": 0, "end": 7, "label": "Dish"}]},
    {"text": "New", "entities": [{"start": 0, "end": 3, "label": "Place-Name"}]},
]


def rows(path, content):
    path.write_bytes(gzip.compress(content.encode()) if path.suffix == ".gz" else content.encode())
    return [record.fields for record in toy.records(read_conll, path)]


def tags_in(scheme, stretches):
    tags = []
    for label, size in stretches:
        if label == "O":
            gold_spans = ["O"] * size
        elif scheme == "IOB1":
            gold_spans = ["B" if tags and tags[-1][2:] == label else "I", *"I" * (size - 1)]
        elif scheme == "BIO":
            gold_spans = ["B", *"I" * (size - 1)]
        else:
            last, single = scheme[-2:] if scheme == "BIOES" else "LU"
            gold_spans = [single] if size == 1 else ["B", *"I" * (size - 2), last]
        tags += [span if span == "O" else f"{span}-{label}" for span in gold_spans]
    return tags


@given(st.lists(st.tuples(st.sampled_from(["O", "A", "B-b"]), st.integers(1, 4))))
def test_every_scheme_gives_the_same_entities(stretches):
    ends = [sum(size for _, size in stretches[: number + 1]) for number in range(len(stretches))]
    expected = [(end - size, end, label) for (label, size), end in zip(stretches, ends, strict=True) if label != "O"]
    for scheme in ("IOB1", "BIO", "BIOES", "BILOU"):
        assert list(tagged_spans(tags_in(scheme, stretches))) == expected


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t").rstrip(),
        CLEAN.replace(" ", "  NN I-NP  "),
        "\n\n" + CLEAN.replace("\n\n", " \n\t\n\n") + "\n\n",
        "-DOCSTART- -X- O O\n\n# sent_id = 1\n" + CLEAN,
    ],
)
@pytest.mark.parametrize("name", ["a.conll", "a.conll.gz"])
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name, content):
    assert rows(tmp_path / name, content) == ROWS


def test_words_without_tags_can_be_predicted_on(tmp_path):
    assert rows(tmp_path / "a", "hot\ndog\n") == [{"text": "hot dog"}]


@pytest.mark.parametrize("line", ["dog", "dog Dish", "I-Dish dog", "dog B-", '{"text": "a dog"}'])
def test_a_line_without_a_tag_is_named(tmp_path, line):
    with pytest.raises(GenError, match=r"line 2: .* does not end in a tag"):
        rows(tmp_path / "a", f"hot B-Dish\n{line}\n")
