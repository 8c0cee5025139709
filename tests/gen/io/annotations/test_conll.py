import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.errors import GenError
from gen.io.annotations.conll import read_conll
from gen.io.annotations.tokens import tagged_spans
from gen.tasks.loading import load_config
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
            roles = ["O"] * size
        elif scheme == "IOB1":
            roles = ["B" if tags and tags[-1][2:] == label else "I", *"I" * (size - 1)]
        elif scheme == "BIO":
            roles = ["B", *"I" * (size - 1)]
        else:
            last, single = scheme[-2:] if scheme == "BIOES" else "LU"
            roles = [single] if size == 1 else ["B", *"I" * (size - 2), last]
        tags += [role if role == "O" else f"{role}-{label}" for role in roles]
    return tags


@pytest.mark.slow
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


@pytest.mark.parametrize("line", ["dog", "dog Dish", "I-Dish dog", "#dog Dish", "dog B-", '{"text": "a dog"}'])
def test_a_line_without_a_tag_is_named(tmp_path, line):
    with pytest.raises(GenError, match=r"line 2: .* does not end in a tag"):
        rows(tmp_path / "a", f"hot B-Dish\n{line}\n")


TWO = [("Ann Lee flew", "Ann Lee (PER)"), ("to Oslo", "Oslo (LOC)")]
TOKENS = [
    ("Ann", "B-PER", "NNP"),
    ("Lee", "I-PER", "NNP"),
    ("flew", "O", "VBD"),
    ("to", "O", "TO"),
    ("Oslo", "B-LOC", "NNP"),
]


def lines(pattern, gap="\n"):
    places = [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2)]
    made = [
        pattern.format(w=word, t=tag, p=pos, s=sentence, n=number, first=f"Sentence: {sentence}" if number == 1 else "")
        for (word, tag, pos), (sentence, number) in zip(TOKENS, places, strict=True)
    ]
    return "\n".join(made[:3]) + "\n" + gap + "\n".join(made[3:]) + "\n"


LAYOUTS = {
    "index first": lines("{n}\t{w}\t{t}"),
    "inner tags": "#\thttp://example.org\t[2009]\n" + lines("{n}\t{w}\t{t}\tO", "\n#\tsource\t[2010]\n"),
    "tag first": lines("{t}\t{w}"),
    "more after": lines("{w}\t{t}\t-\t-"),
    "chunks": lines("{w} {p} B-NP {t}"),
    "chunks last": lines("{w} {t} I-NP"),
    "part of speech first": lines("{p} {w} {t}"),
    "underscores": lines("{w} {t}").replace("-", "_"),
    "middle": lines("{w} {t}").replace("I-", "M-"),
    "lower case": lines("{w} {t}").replace("B-", "b-").replace("I-", "i-").replace(" O\n", " o\n"),
    "sentence ids": lines("{s}\t{w}\t{t}", ""),
    "ids and index": lines("doc{s}\t{n}\t{w}\t{t}", ""),
    "sparse ids": "Sentence #\tWord\tPOS\tTag\n" + lines("{first}\t{w}\t{p}\t{t}", ""),
    "index alone": lines("{n}\t{w}\t{t}", ""),
    "from a spreadsheet": lines("{w}\t{t}\t\t", "\t\t\t\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_word_and_the_tag_may_be_in_any_column(read, saved, layout):
    assert read("a.TSV", saved(LAYOUTS[layout])) == TWO


def test_of_nested_columns_the_outer_is_read(read):
    assert read("a.conll", "1\tBank\tB-ORG\tO\n2\tof\tI-ORG\tO\n3\tOslo\tI-ORG\tB-LOC\n") == [
        ("Bank of Oslo", "Bank of Oslo (ORG)")
    ]


def test_two_readings_are_both_shown_and_the_setting_picks_one(read):
    content = "Ann\tB-PER\tB-ORG\nflew\tO\tO\n"
    with pytest.raises(GenError, match=r"'Ann' with B-PER.*word: 1, tag: 2.*'Ann' with B-ORG.*word: 1, tag: 3"):
        read("a.conll", content)
    assert read("a.conll", content, "ner.columns={word: 1, tag: 2}") == [("Ann flew", "Ann (PER)")]


def test_a_column_with_few_words_before_one_with_many_is_not_taken_for_the_words(read):
    content = "".join(f"{'noun' if number % 2 else 'verb'}\t{toy.WORDS[number % 90]}\tO\n\n" for number in range(300))
    with pytest.raises(GenError, match=r"word: 1, tag: 3.*word: 2, tag: 3"):
        read("a.conll", content)


def test_tags_need_no_label(read):
    assert read("a.conll", "I\tO\nmet\tO\nAnn\tB\nLee\tI\n") == [("I met Ann Lee", "Ann Lee (entity)")]


@pytest.mark.parametrize(
    ("content", "text", "entity"),
    [
        ("東京\tB-LOC\nに\tO\n行く\tO\n。\tO\n", "東京に行く。", "東京"),
        ("New\tB-LOC\nYork\tI-LOC\nに\tO\n行く\tO\n", "New Yorkに行く", "New York"),
        ("U\tB-LOC\nK\tI-LOC\nに\tO\n \tO\n行\tO\n", "UKに 行", "UK"),
        ("東京 B-LOC\n  O\n\u3000 O\nに O\n", "東京 \u3000に", "東京"),
        ("서\tB-LOC\n울\tI-LOC\n \tO\n집\tO\n", "서울 집", "서울"),
        ("We\tO\nsaw\tO\n東京\tB-LOC\n", "We saw 東京", "東京"),
        ("# text = In Oslo.\nIn\tO\nOslo\tB-LOC\n.\tO\n", "In Oslo.", "Oslo"),
        ("# text = In Bergen.\nIn\tO\nOslo\tB-LOC\n", "In Oslo", "Oslo"),
    ],
)
def test_tokens_are_joined_as_their_language_is_written(read, saved, content, text, entity):
    assert read("a.conll", saved(content)) == [(text, f"{entity} (LOC)")]


@pytest.mark.parametrize("name", ["a.conll", "a.txt", "a.tsv"])
def test_init_names_a_bad_line(cli, tmp_path, name):
    (tmp_path / name).write_text("Ann\tB-PER\nflew\tO\n\nto\tO\nOslo\tLOC\n")
    assert "line 5: 'Oslo\\tLOC' does not end in a tag" in cli("init", tmp_path / name).error


def test_init_asks_for_the_columns_and_keeps_them(cli, tmp_path):
    (file := tmp_path / "a.tsv").write_text("Ann\tB-PER\tB-ORG\nflew\tO\tO\n")
    assert "ner.columns" in cli("init", file).error
    result = cli("init", file, "ner.columns={word: 1, tag: 3}", "--output", tmp_path / "c.yaml")
    assert '{"text": "Ann flew", "entities": "Ann (ORG)"}' in result.err
    assert load_config(tmp_path / "c.yaml").ner.columns.tag == 3
