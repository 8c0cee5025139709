"""Limits of characters, and alternatives."""

import csv
import json

import pytest

import gen
from tests import toy

pytestmark = pytest.mark.slow

ROWS = toy.rows(12, seed=5)
ENGINES = ["decoding.engine=transformers", "decoding.engine=ctranslate2"]


def generated(cli, run, rows, *overrides):
    stdin = "".join(json.dumps(row) + "\n" for row in rows)
    return cli("generate", "--run", run, "--input=-", "--output=-", *overrides, stdin=stdin).rows


@pytest.mark.parametrize(
    "search", ["decoding.num_beams=1", "decoding.n_best=3", "decoding.do_sample=true", "decoding.min_new_tokens=5"]
)
def test_every_text_fits_and_has_whole_words(cli, run_folder, search):
    assert max(len(row["prediction"]) for row in generated(cli, run_folder, ROWS, search)) > 5
    for row in generated(cli, run_folder, ROWS, search, "decoding.max_characters=5"):
        texts = [row["prediction"], *(each["text"] for each in row.get("alternatives", []))]
        assert max(map(len, texts)) <= 5
        assert set(texts) <= set(toy.WORDS)


def test_a_text_that_fits_is_left_alone_and_the_engines_agree(cli, run_folder):
    free = generated(cli, run_folder, ROWS, "decoding.num_beams=3")
    plain, fast = (
        generated(cli, run_folder, ROWS, "decoding.num_beams=3", "decoding.max_characters=5", each) for each in ENGINES
    )
    assert plain == fast != free
    assert all(after == before for before, after in zip(free, plain, strict=True) if len(before["prediction"]) <= 5)


def test_a_row_has_its_own_limit(cli, run_folder, tmp_path):
    lines = [f"{ROWS[0]['source']},{limit}\n" for limit in ("３", "1", "", "99.0")]
    (file := tmp_path / "rows.csv").write_text("source,Max Characters\n" + "".join(lines), encoding="utf-8")
    arguments = ["generate", "--run", run_folder, "--input", file, "--output=-", "decoding.min_new_tokens=3"]
    lengths = [len(row["prediction"]) for row in cli(*arguments, "decoding.max_characters=7").rows]
    assert lengths[0] == 3
    assert lengths[1] <= 1 < lengths[2] <= 7 < lengths[3]


@pytest.mark.parametrize("limit", [0, -1, 2.5, "many", True])
def test_a_limit_that_is_none_is_a_bad_row(run_folder, limit):
    with pytest.raises(gen.GenError, match="max_characters"):
        gen.load(run_folder).predict([{"source": "bal", "max_characters": limit}])


def test_the_model_learns_the_limits_that_its_rows_have(config, tmp_path):
    lengths = {3: "red", 9: "blue pink"}
    rows = [row | {"target": text, "max_characters": limit} for row in toy.rows(60) for limit, text in lengths.items()]
    toy.write_jsonl(tmp_path / "train.jsonl", rows)
    run = gen.train(config, toy.QUICK_LEARNING)
    asked = [{"source": row["source"], "max_characters": limit} for row in ROWS for limit in lengths]
    assert run.predict(asked) == [*lengths.values()] * len(ROWS)


def test_closing_brackets_count_and_the_shortlist_keeps_the_search(tmp_path):
    config = toy.settings(toy.save_xlm_roberta(tmp_path), tmp_path, rows := toy.japanese_rows()) | {"language": "ja"}
    gen.train(config, ["training.max_steps=40", "lengths.target=12", "decoding.num_beams=2"])
    assert set(map(len, gen.load(config["output"]).predict(rows))) == {6}
    fast, plain = (
        gen.load(config["output"], ["decoding.max_characters=5", f"decoding.engine={engine}"]).predict(rows)
        for engine in ("auto", "transformers")
    )
    assert fast == plain
    assert all(0 < len(text) <= 5 and text.count("「") <= text.count("」") for text in fast)


def test_alternatives_are_distinct_best_first_and_the_same_on_both_engines(cli, run_folder):
    plain, fast = (generated(cli, run_folder, ROWS, "decoding.n_best=3", engine) for engine in ENGINES)
    assert [row["prediction"] for row in plain] == [
        row["prediction"] for row in generated(cli, run_folder, ROWS, "decoding.num_beams=3")
    ]
    for row, other in zip(plain, fast, strict=True):
        texts, scores = ([each[key] for each in row["alternatives"]] for key in ("text", "score"))
        assert (texts[0], len(set(texts)), scores) == (row["prediction"], 3, sorted(scores, reverse=True))
        assert other["alternatives"] == [
            each | {"score": pytest.approx(each["score"], abs=1e-3)} for each in row["alternatives"]
        ]


def test_alternatives_may_be_samples_and_fill_a_cell(cli, run_folder, tmp_path):
    file, output = toy.write_jsonl(tmp_path / "rows.jsonl", ROWS), tmp_path / "out.csv"
    sampling = ["decoding.n_best=4", "decoding.do_sample=true", "decoding.temperature=3"]
    assert cli("generate", "--run", run_folder, "--input", file, "--output", output, *sampling).status == 0
    rows = list(csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines()))
    assert [json.loads(row["alternatives"])[0]["text"] for row in rows] == [row["prediction"] for row in rows]
    assert max(len(json.loads(row["alternatives"])) for row in rows) == 4


@pytest.mark.parametrize("key", ["max_characters", "n_best"])
def test_a_task_that_writes_no_free_text_refuses_them(match_run, key):
    with pytest.raises(gen.GenError, match="does not have this"):
        gen.load(match_run, [f"decoding.{key}=3"])


def test_a_truncated_source_and_a_shortened_text_have_a_warning(cli, run_folder):
    rows = [ROWS[0], {"source": " ".join(toy.WORDS)}, ROWS[0] | {"max_characters": 3}]
    whole, long_source, shortened = generated(cli, run_folder, rows, "decoding.min_new_tokens=2")
    assert whole["warnings"] == []
    assert long_source["warnings"] == shortened["warnings"] == ["truncated"]
