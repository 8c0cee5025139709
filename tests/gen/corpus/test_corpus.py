"""Which rows may be neighbours."""

import json
import shutil

import pytest

import gen
from tests import toy

DATED = [
    {"source": "oil bal", "target": "red", "outlet": "a", "day": "2020-01-05"},
    {"source": "oil ban", "target": "green", "outlet": 7, "day": "2020/1/6"},
    {"source": "oil bar", "target": "blue", "outlet": "a", "day": "2020-01-07T08:00+09:00"},
    {"source": "oil bas", "target": "pink", "outlet": "7", "day": 20200106},
]
SCOPED = ["retrieval.same=outlet", "retrieval.earlier=day"]


@pytest.fixture
def dated(config_file, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", DATED)


@pytest.mark.parametrize(
    ("overrides", "found"),
    [(SCOPED[:1], [[2], [3], [0], [1]]), (SCOPED[1:], [[], [0], [0, 1, 3], [0]]), (SCOPED, [[], [], [0], []])],
)
def test_training_rows_keep_to_their_group_and_to_the_past(retrieve, dated, overrides, found):
    assert retrieve(*overrides).neighbours() == found


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"day": "2020-01-01"}, "no field 'outlet'"),
        ({"outlet": None, "day": "2020-01-01"}, "retrieval.same needs"),
        *(({"outlet": "a", "day": day}, "needs a date") for day in ("5/1/2020", "2020-13-01", None, "", [], True)),
    ],
)
def test_a_bad_group_or_date_is_named(retrieve, dated, fields, message):
    error = retrieve(*SCOPED, rows=[{"source": "oil", **fields}]).error
    assert "line 1" in error
    assert message in error


def test_fields_that_only_look_like_ours_are_not_read(retrieve, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", [row | {"date": "soon", "group": [], "examples": 3} for row in DATED])
    assert 'data.fields.examples=""' in retrieve().error
    result = retrieve("data.fields.examples=")
    assert (result.neighbours()[0], result.rows[0]["examples"]) == ([1, 2, 3], 3)


def test_a_run_keeps_its_restrictions_which_can_be_lifted_but_not_swapped(config, dated, explain):
    gen.train(config, ["retrieval.k=3", *SCOPED])
    rows = [{"source": "oil", "outlet": outlet, "day": "2020-01-06T12:00"} for outlet in ("a", "7", "new")]
    result = explain(rows)
    assert result.neighbours() == [[0], [1, 3], []]
    assert "1 of 3 rows has no neighbour" in result.err
    assert explain([{"source": "oil"}], "retrieval.same=null", "retrieval.earlier=null").neighbours() == [[0, 1, 2]]
    assert "fixed by training" in explain(rows, "retrieval.same=day").error


def test_another_corpus_is_searched_and_gives_no_answer_away(config, dated, retrieve, explain, tmp_path):
    archive = toy.write_jsonl(tmp_path / "archive.jsonl", [{"source": "oil del", "target": "grey"}, DATED[0]])
    assert retrieve(f"retrieval.corpus={archive}").neighbours("target")[:2] == [["grey"], ["grey", "red"]]
    gen.train(config, ["retrieval.k=3", f"retrieval.corpus={archive}"])
    toy.write_jsonl(archive, DATED)
    assert explain([{"source": "del"}]).neighbours("target") == [["grey"]]
    with pytest.raises(gen.GenError, match="other data"):
        gen.train(config, ["retrieval.k=3", f"retrieval.corpus={archive}"])


def test_scoring_rows_that_are_in_the_corpus_gives_a_warning(run_folder, capsys):
    gen.load(run_folder).evaluate(toy.rows(3) + toy.rows(2, seed=5))
    assert "3 of 5 rows to score are also in the training data" in capsys.readouterr().err


def test_added_rows_are_found_as_if_they_had_been_there_from_the_start(cli, run_folder, retrieve, explain, tmp_path):
    run, added = shutil.copytree(run_folder, tmp_path / "run"), [*toy.rows(20, seed=7), DATED[0]]
    file = toy.write_jsonl(tmp_path / "new.jsonl", added)
    assert cli("extend", "--run", run, "--input", file).json == {"added": 21, "there_already": 0, "rows": 421}
    assert cli("extend", "--run", run, "--input", file).json == {"added": 0, "there_already": 21, "rows": 421}
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(400) + added)
    queries = [*toy.rows(10, seed=8), {"source": "oil"}]
    expected = retrieve("retrieval.k=2", rows=queries)
    assert expected.neighbours()[-1] == [420]
    assert [row["neighbours"] for row in explain(queries).rows] == [row["neighbours"] for row in expected.rows]
    shutil.rmtree(run / "index/bm25-421")
    assert "Copy the whole run again" in explain(queries).error


def test_a_bad_row_adds_nothing(cli, run_folder, explain, tmp_path):
    run = shutil.copytree(run_folder, tmp_path / "run")
    assert "line 2" in cli("extend", "--run", run, "--input=-", stdin=json.dumps(DATED[0]) + "\n{}").error
    assert explain([{"source": "oil"}]).neighbours() == [[]]


def test_a_row_may_bring_its_examples_but_not_its_neighbours(run_folder, explain):
    stale = [{"row": 0, "target": "stale", "score": 1}]
    given = [{"examples": ["red", "green", "blue"]}, {"examples": []}, {"examples": None}, {"neighbours": stale}, {}]
    rows = explain([{"source": "bal ban", **fields} for fields in given], run=run_folder).rows
    inputs = [row["model_input"] for row in rows]
    assert inputs[:2] == ["bal ban red green blue", "bal ban"]
    assert inputs[2] == inputs[3] == inputs[4] == " ".join(["bal ban", *(n["target"] for n in rows[3]["neighbours"])])
    assert [len(row["neighbours"]) for row in rows] == [0, 0, 2, 2, 2]
    assert "field 'examples'" in explain([{"source": "bal", "examples": "red"}], run=run_folder).error


def test_training_rows_may_bring_their_examples_too(cli, config_file, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", [DATED[0] | {"examples": ["black", "white"]}, DATED[1]])
    inputs = cli("check", "--config", config_file, "retrieval.k=1").json["model_inputs"]
    assert inputs == ["oil bal black white</s>", "oil ban red</s>"]


@pytest.mark.slow
def test_a_huge_retrieved_target_is_cut_and_counted(model, tmp_path, explain):
    rows = [{"source": "oil bal", "target": "red " * 12_500}, {"source": "oil ban", "target": "blue"}]
    gen.train(toy.settings(model, tmp_path, rows), ["retrieval.k=2", "training.epochs=0", "training.max_steps=null"])
    assert "1 retrieved target was truncated" in (tmp_path / "run/train.log").read_text()
    result = explain([{"source": "oil bal"}, {"source": "bal", "examples": ["red green"] * 5000}])
    assert result.rows[0]["model_input"] == f"oil bal {'red ' * 32}blue"
    assert len(result.rows[1]["model_input"].split()) <= 2049
    assert "retrieved targets were truncated" in result.err
