import json
import re
from statistics import fmean, stdev

import pytest

import gen
from gen.config.sources import changed_keys
from gen.tasks.loading import load_config
from tests import toy

pytestmark = pytest.mark.slow

MARKUP = "<script>alert(1)</script>{{ 7 * 7 }}"


def table(result):
    assert result.status == 0, result.err
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in result.out.split("\n\n")[0].split("\n")
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def compare(cli, config_file, tmp_path):
    test = toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(30, seed=2))
    return lambda *arguments: cli("compare", "--config", config_file, f"data.test={test}", *arguments)


def test_the_table_holds_the_runs_own_scores_and_finished_runs_are_skipped(compare, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(300))
    rows = [row | {"target": f"{row['target']} {MARKUP}"} for row in toy.rows(30, seed=2)]
    toy.write_jsonl(tmp_path / "test.jsonl", rows)
    arguments = ["--vary", "training.max_steps=1,120", *toy.QUICK_LEARNING]
    assert "One seed" in compare(*arguments, "--seeds=1").out
    result = compare(*arguments, "--seeds=2", "--report", tmp_path / "report.html")
    assert result.err.count("already holds this run") == 2
    first, second = table(result)
    folder = tmp_path / "run-compare/training.max_steps=120"
    own = [json.loads(path.read_bytes())["test"]["rouge1"] for path in folder.glob("seed-*/metrics.json")]
    assert (float(second["rouge1"]), float(second["spread"])) == pytest.approx((fmean(own), stdev(own)), abs=0.02)
    assert float(second["difference"]) == pytest.approx(float(second["rouge1"]) - float(first["rouge1"]), abs=0.02)
    assert second["verdict"] == "better"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<circle") == 4
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in page
    assert not re.search("<script|src=|href=", page)

    toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(30, seed=3))
    again = compare(*arguments, "--seeds=1")
    assert (again.err.count("no scores for these rows"), "Training on" in again.err) == (2, False)
    stored = json.loads((folder / "seed-0/metrics.json").read_bytes())["test"]["rouge1"]
    assert float(table(again)[1]["rouge1"]) == stored not in own


def test_the_report_counts_a_number_taken_from_a_neighbour_and_not_house_style(compare, tmp_path):
    train = [{"source": f"{row['source']} 7", "target": "red 7 4th"} for row in toy.rows(32)]
    toy.write_jsonl(tmp_path / "train.jsonl", train)
    rows = [{"source": source, "target": target} for source, target in [("bal", "red"), ("ban", "7"), ("bar 7", "red")]]
    toy.write_jsonl(tmp_path / "test.jsonl", rows)
    arguments = ["--vary=seq2seq.grounded=false,true", "--seeds=1", "retrieval.k=1", "lengths.target=12"]
    printed = table(
        compare(*arguments, *toy.QUICK_LEARNING, "training.max_steps=60", "--report", tmp_path / "report.html")
    )
    assert [row["unsupported"] for row in printed] == ["66.67", "0.00"]
    counts = (tmp_path / "report.html").read_text(encoding="utf-8").split('id="borrowed"')[1].split("</table>")[0]
    assert re.findall("<td>(.*?)</td>", counts)[1::4] == ["3", "3"]
    assert re.findall(r"<td>(\d) \(", counts) == ["2", "1", "0", "0"]


def test_any_task_and_two_keys_on_held_out_rows(cli, bart, tmp_path):
    config = toy.settings(bart, tmp_path, toy.entity_rows(60)) | {"task": "ner", "decoding": {}}
    (tmp_path / "ner.yaml").write_text(json.dumps(config))
    vary = [
        "--vary=ner.threshold=0.01,0.99",
        "--vary=ner.labels={PER: red},{PER: blue, LOC: pink}",
        "data.hold_out=0.2",
    ]
    page = tmp_path / "report.html"
    rows = table(
        cli("compare", "--config", tmp_path / "ner.yaml", *vary, "--seeds=1", "--metric=recall", "--report", page)
    )
    runs = [json.loads(path.read_bytes())["dev"] for path in tmp_path.glob("run-compare/*/seed-0/metrics.json")]
    assert sorted(float(row["recall"]) for row in rows) == sorted(run["recall"] for run in runs)
    assert len(rows) == 4
    assert "neighbour" not in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary=retrieval.k=3"], "only one setting"),
        (["--vary=retrieval.k"], "cannot read --vary"),
        (["--vary=retrieval.k=1,01"], "the same setting"),
        (["--vary=retrieval.k=0,1", "--vary=retrieval.k=2,3"], "twice"),
        (["--vary=retrieval.k=0,many"], "retrieval.k"),
        (["--vary=retreival.k=0,1"], "did you mean retrieval"),
        (["--vary=seed=0,1"], "--seeds"),
        (["--vary=retrieval.k=0,1", "--metric=f1"], "unknown metric"),
        (["--vary=retrieval.k=0,1", "data.test=null"], "no rows to compare on"),
        (["--vary=data.hold_out=0.2,0.3", "data.test=null"], "different rows"),
        (["--vary=data.dev=null,absent.jsonl"], "absent.jsonl"),
    ],
)
def test_a_mistake_is_found_before_any_training(compare, tmp_path, arguments, message):
    assert message in compare(*arguments).error
    assert not (tmp_path / "run-compare").exists()


def test_only_the_varied_key_differs_and_the_table_lists_what_must_follow_it(t5, tmp_path, monkeypatch):
    """Retrieved examples cost time, for which the recipe would shorten the sources."""
    monkeypatch.setattr("gen.recipe.context.NARROWEST_WORTH_IT", 1)
    monkeypatch.setattr(
        "gen.recipe.context.RuleContext.affordable_epochs", property(lambda c: 9 - c.config.retrieval.k * 3)
    )
    config = toy.settings(t5, tmp_path) | {"lengths": {"target": 8}}
    overrides = [f"data.test={toy.write_jsonl(tmp_path / 'test.jsonl', toy.rows(4, seed=1))}"]
    assert gen.check(config, [*overrides, "retrieval.k=3"])["choices"]["lengths.source"]["value"] == 64
    compared = gen.compare(config, {"retrieval.k": [0, 3]}, overrides, seeds=1)
    stored = [load_config(tmp_path / f"run-compare/retrieval.k={k}/seed-0/config.yaml") for k in (0, 3)]
    assert changed_keys(*stored).keys() == {"output", "retrieval.k", "seq2seq.gate"}
    assert [row["also_differs"] for row in compared] == [{}, {"seq2seq.gate": True}]
    assert "retrieval.k=3 also differs from the first setting in seq2seq.gate=true" in str(compared)
