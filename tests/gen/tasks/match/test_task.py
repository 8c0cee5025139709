import json
import random
import re
import shutil

import pytest
from scipy.special import expit
from tqdm import tqdm

import gen
from gen.datasets.reader import RowReader
from gen.io.entries import entry_text
from gen.metrics.calibration import platt_scaling
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy

TEST = toy.pair_rows(120, seed=1)


def read(folder, name, text):
    (folder / name).write_text(text)
    config = load_config({"task": "match", "model": "", "output": "", "data": {"train": folder / name}})
    return list(RowReader(task_for(config)).split("train"))


def explain(cli, run, rows, *arguments):
    lines = "\n".join(map(json.dumps, rows))
    return cli("generate", "--run", run, "--input=-", "--output=-", "--explain", *arguments, stdin=lines)


def test_it_learns_and_the_order_of_a_pair_does_not_matter(match_run):
    run = gen.load(match_run)
    assert run.evaluate(TEST)["f1"] > 90
    assert run.predict(TEST) == run.predict([{"left": row["right"], "right": row["left"]} for row in TEST])


def test_the_rare_label_is_repeated_and_what_dev_settles_is_stored(match_run):
    assert "repeat_matches: 2" in (match_run / "config.yaml").read_text()
    tuned = json.loads((match_run / "tuned.json").read_bytes())
    assert {"match.blend", "match.scale", "match.bias", "match.threshold"} <= tuned.keys()
    assert gen.load(match_run, ["match.threshold=1"]).evaluate(TEST)["recall"] == 0


@pytest.mark.slow
def test_checkpoints_are_compared_by_the_f1_that_each_would_have_once_tuned(t5, tmp_path):
    config = toy.settings(t5, tmp_path, TEST) | {"task": "match", "lengths": {}}
    overrides = [
        f"data.dev={config['data']['train']}",
        "retrieval.k=0",
        "training.max_steps=6",
        "training.eval_steps=2",
    ]
    kept = gen.train(config, overrides).evaluate(TEST)["f1"]
    logged = re.findall(r"dev f1 ([\d.]+)", (tmp_path / "run/train.log").read_text())
    assert len(logged) == 3
    assert max(map(float, logged)) == pytest.approx(kept, abs=0.01)


@pytest.mark.slow
def test_the_stored_metrics_are_those_of_the_tuned_run_which_is_known_again(t5, tmp_path, cli):
    config = toy.settings(t5, tmp_path, TEST) | {"task": "match", "lengths": {}}
    overrides = [f"data.dev={config['data']['train']}", "retrieval.k=0"]
    metrics = gen.train(config, overrides).evaluate(TEST)
    stored = json.loads((tmp_path / "run/metrics.json").read_bytes())["dev"]
    del stored["baselines"]["nearest_neighbour"]
    assert stored == metrics
    assert metrics["recall"] > 0
    assert gen.train(config, overrides).evaluate(TEST) == metrics


def test_calibration_finds_the_true_probabilities():
    rng = random.Random(0)
    log_odds = [rng.gauss(0, 6) for _ in range(5000)]
    labels = [rng.random() < expit(0.4 * each - 1) for each in log_odds]
    assert platt_scaling(log_odds, labels) == pytest.approx((0.4, -1), abs=0.08)


def test_the_model_sees_hints_records_and_retrieved_pairs(match_run, cli, tmp_path):
    match_run = shutil.copytree(match_run, tmp_path / "run")
    cli("extend", "--run", match_run, "--input", toy.write_jsonl(tmp_path / "pairs.jsonl", TEST), "retrieval.k=1")
    row = {"left": {"name": "bal ban", "staff": 7, "fax": None, "city": ""}, "right": "bal bar"}
    overrides = ["match.hints=[edit_distance, shared_subwords]", "match.question=same", "retrieval.k=1"]
    (found,) = explain(cli, match_run, [row], *overrides).rows
    asked = "same Edits: 17 of 23. Shared: bal. A: bal bar B: name: bal ban; staff: 7"
    assert found["model_input"] == f"{asked} {found['neighbours'][0]['target']}"
    assert 0 < found["prediction"]["score"] < 1


@pytest.mark.parametrize(
    ("language", "left", "right", "hinted"),
    [
        ("ja", "日特塗", "日本特殊塗料", "Short 5 Sound 3 3 same"),
        ("ja", "ジョバンニ", "Giovanni", "Short 0 Sound 3 5 other"),
        ("ja", "ＮＴＴ", "ntt", "Short 5 Sound 5 5 same"),
        ("ru", "Омск", "Omsk", "Short 0 Sound 5 5 same"),
        ("en", "...", "!", "Short 0 Sound 0 0 other"),
    ],
)
def test_hints_see_through_abbreviations_and_scripts(match_run, cli, language, left, right, hinted):
    overrides = ["match.hints=[abbreviation, sound]", "match.question=same", "retrieval.k=0", f"language={language}"]
    rows = [{"left": left, "right": right}, {"left": right, "right": left}]
    for found in explain(cli, match_run, rows + TEST[:2], *overrides).rows[:2]:
        assert found["model_input"].startswith(f"same {hinted} A: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "other", "hinted"),
    [
        (12, "12.0", "The cost is the same. "),
        (0, 0, "The cost is the same. "),
        ("1,200円", "１１００ 円", "The cost is similar. "),
        ("$1,200", "１１００円", ""),
        ("2 GB", "2 TB", ""),
        ("2 GB", "2gb", "The cost is the same. "),
        ("5k", 5, ""),
        ("bal; staff: 7", "ban; staff: 7", ""),
        (-4, -3, "The cost is similar. "),
        ("60 kg", 100, "The cost is different. "),
        (49, 100, "The cost is very different. "),
        (0, 5, "The cost is very different. "),
        (-5, 5, "The cost is very different. "),
        (10**20, 10**20 + 1, "The cost is similar. "),
        (5, None, ""),
        (5, ".5", ""),
        ("12,50", 12.5, ""),
        ("2024-01-05", "2024-03-09", ""),
        ("model 7", "model 7", ""),
    ],
)
def test_numbers_are_compared_field_by_field(match_run, cli, one, other, hinted):
    left, right = {"name": "bal", "cost": one, "staff": 7}, {"cost": other, "name": "ban"}
    rows = [{"left": left, "right": right}, {"left": right, "right": left}]
    found = explain(cli, match_run, rows + TEST[:2], "match.hints=[numbers]", "match.question=same").rows[:2]
    assert [each["model_input"].partition("A: ")[0] for each in found] == [f"same {hinted}"] * 2


def test_a_model_at_chance_is_reported(match_run, t5, tmp_path):
    rows = [row | {"label": label} for row in TEST[:20] for label in (0, 1)]
    config = toy.settings(t5, tmp_path, rows) | {"task": "match", "lengths": {}}
    gen.train(config, [f"data.dev={config['data']['train']}", "retrieval.k=0"])
    assert "hardly better than chance" in (tmp_path / "run/train.log").read_text()
    assert "chance" not in (match_run / "train.log").read_text()


def test_a_long_side_does_not_crowd_out_the_other(match_run, cli):
    result = explain(cli, match_run, [{"left": "bal " * 300, "right": "ban " * 400}], "lengths.source=64")
    shown = result.rows[0]["model_input"]
    assert 10 < shown.count("bal") == shown.count("ban")
    assert "1 pair was truncated" in result.err


@pytest.mark.slow
def test_an_ensemble_gives_the_weighted_mean(match_run, bart, tmp_path, cli):
    gen.train(toy.settings(bart, tmp_path, TEST) | {"task": "match", "lengths": {"source": 64}})
    first, second, both = (
        [row["prediction"]["score"] for row in explain(cli, run, TEST[:5], *more).rows]
        for run, *more in [
            [match_run],
            [tmp_path / "run"],
            [match_run, f"--run={tmp_path}/run", "--weight=3", "--weight=1"],
        ]
    )
    assert both == pytest.approx([0.75 * one + 0.25 * other for one, other in zip(first, second, strict=True)])


def test_every_run_of_an_ensemble_moves_the_bar(match_run, cli, monkeypatch):
    steps = []
    monkeypatch.setattr(tqdm, "update", lambda bar, count=1: bar.unit == "row" and steps.append(count))
    explain(cli, match_run, TEST[:5], f"--run={match_run}")
    assert [count for count in steps if count] == [2, 3]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pairs.jsonl", '{"left": {"name": "Acme", "staff": 7}, "right": {"name": "Zeta", "staff": null}, "label": 1}'),
        ("pairs.csv", "left,right,label\nname: Acme; staff: 7,name: Zeta,yes\n"),
        ("wide.csv", "label,left_id,left_name,left_staff,right_name,right_staff\nTRUE,9,Acme,7,Zeta,\n"),
        ("ditto.txt", "COL name VAL Acme COL staff VAL 7 \tCOL name VAL Zeta COL staff VAL  \t1\r\n"),
        ("resaved.txt", "COL\xa0name\xa0VAL\xa0Acme COL staff VAL 7\tCOL name VAL Zeta COL staff VAL\t1\t\n"),
    ],
)
def test_every_format_gives_the_same_row(tmp_path, name, text):
    (row,) = read(tmp_path, name, text)
    assert (entry_text(row.left), entry_text(row.right), row.label) == ("name: Acme; staff: 7", "name: Zeta", True)


def test_labels(tmp_path):
    labels = [1, "1", True, "TRUE", "yes", 1.0, 0, "0", False, "False", " no"]
    lines = (json.dumps({"left": "a", "right": "b", "label": label}) for label in labels)
    assert [row.label for row in read(tmp_path, "pairs.jsonl", "\n".join(lines))] == [True] * 6 + [False] * 5


@pytest.mark.parametrize(("text", "message"), [("a\tb\t2\n", "line 1.*A label is"), ("a,b,1\n", "line 1: 1 column,")])
def test_a_bad_line_is_refused(tmp_path, text, message):
    with pytest.raises(gen.GenError, match=message):
        read(tmp_path, "ditto.txt", text)


def test_one_label_is_not_enough(t5, tmp_path):
    with pytest.raises(gen.GenError, match="needs both"):
        gen.train(toy.settings(t5, tmp_path, [row | {"label": 0} for row in TEST]) | {"task": "match"})


@pytest.mark.slow
def test_a_few_dev_pairs_tune_nothing(t5, tmp_path):
    dev = toy.write_jsonl(tmp_path / "dev.jsonl", [row | {"label": number % 2} for number, row in enumerate(TEST[:12])])
    gen.train(toy.settings(t5, tmp_path, TEST) | {"task": "match", "lengths": {}}, [f"data.dev={dev}"])
    untuned = {"match.blend": [0.5, 0.5, 1], "match.band_low": 0.05, "match.band_high": 0.95}
    assert json.loads((tmp_path / "run/tuned.json").read_bytes()) == untuned
    assert "needs 50 pairs in dev" in (tmp_path / "run/train.log").read_text()


def test_the_baseline_takes_a_neighbours_label_and_not_its_last_word(t5, tmp_path, cli):
    rows = [{"left": "bal", "right": "ban", "label": 0}, {"left": "del", "right": "dos", "label": 1}]
    overrides = ["retrieval.k=1", "match={yes_word: red, no_word: blue red}"]
    gen.train(toy.settings(t5, tmp_path, rows) | {"task": "match", "lengths": {}}, overrides)
    test = toy.write_jsonl(tmp_path / "test.jsonl", [row | {"left": f"{row['left']} pin"} for row in rows])
    metrics = cli("evaluate", "--run", tmp_path / "run", "--input", test, "match.yes_word=pink").json
    assert metrics["baselines"]["nearest_neighbour"]["accuracy"] == 100


@pytest.mark.slow
def test_a_record_reaches_the_model_in_the_order_of_training_and_without_its_id(t5, tmp_path, cli):
    rows = [row | {"left": {"ID": 1, "name": row["left"], "city": "bal"}} for row in TEST]
    gen.train(toy.settings(t5, tmp_path, rows) | {"task": "match", "lengths": {}}, ["match.question=red"])
    pair = {"left": {"city": "bal", "_id": 7, "name": "del"}, "right": {"row_number": 8, "city": "bal", "name": "del"}}
    (found,) = explain(cli, tmp_path / "run", [pair]).rows
    assert found["model_input"] == "red A: name: del; city: bal B: name: del; city: bal"


def test_a_long_retrieved_pair_keeps_its_label(t5, tmp_path, cli):
    rows = [{"left": "bal " * 300, "right": "ban", "label": 1}, {"left": "del", "right": "dos", "label": 0}]
    gen.train(toy.settings(t5, tmp_path, rows) | {"task": "match"}, ["retrieval.k=1", "match.question=red"])
    result = explain(cli, tmp_path / "run", [{"left": "bal", "right": "bar"}])
    assert result.rows[0]["model_input"].endswith("bal yes")
    assert "1 retrieved target was truncated" in result.err
