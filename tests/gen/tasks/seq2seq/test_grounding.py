"""A neighbour's names and numbers do not reach a prediction."""

import json
import random
import shutil

import pytest

import gen
from tests import toy

pytestmark = pytest.mark.slow

ENGINES = ["decoding.engine=transformers", "decoding.engine=ctranslate2"]


def stories(count, seed=0):
    """Each topic has a number, which its sources and targets all have. So a model may know it by heart."""
    rng = random.Random(seed)
    topics = [rng.randrange(len(toy.PEOPLE)) for _ in range(count)]
    return [
        {
            "source": f"{toy.PEOPLE[n]} {' '.join(rng.sample(toy.FILLERS, 2))} {n}",
            "target": f"{toy.PEOPLE[n]} {n} red 9",
        }
        for n in topics
    ]


@pytest.fixture(scope="module")
def run(t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")
    gen.train(
        toy.settings(t5, folder, stories(200)),
        ["retrieval.k=2", "lengths.target=12", "seq2seq.length_hints=true", *toy.QUICK_LEARNING],
    )
    return folder / "run"


def explained(cli, run, rows, *overrides):
    stdin = "".join(json.dumps(row) + "\n" for row in rows)
    return cli("generate", "--run", run, "--input=-", "--output=-", "--explain", *overrides, stdin=stdin).rows


WITHOUT_NUMBERS = [row | {"source": row["source"][:-2]} for row in stories(12, seed=1)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("search", [["decoding.num_beams=1"], ["decoding.num_beams=3"], ["decoding.n_best=3"]])
def test_they_are_neither_shown_nor_written_and_house_style_is(cli, run, engine, search):
    for row in explained(cli, run, WITHOUT_NUMBERS, engine, *search):
        offered = {neighbour["target"].split()[1] for neighbour in row["neighbours"]}
        texts = [row["model_input"], row["prediction"], *(each["text"] for each in row.get("alternatives", []))]
        assert offered.isdisjoint(" ".join(texts).split())
        assert row["prediction"].endswith("9")


def test_the_published_method_shows_the_targets_whole(cli, run):
    rows = explained(cli, run, WITHOUT_NUMBERS, "seq2seq.grounded=false")
    for row in rows:
        assert row["model_input"] == " ".join([row["source"], *(each["target"] for each in row["neighbours"])])
    assert sum(row["prediction"] == row["target"] for row in rows) > len(rows) / 2


def test_it_also_trains_on_them_whole(cli, config_file, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", rows := stories(200))
    assert cli("train", "--config", config_file, "retrieval.k=2", "seq2seq.grounded=false").status == 0
    predictor = gen.load(tmp_path / "run")._predictor
    items = predictor.items([predictor.task.row_type(**row) for row in rows])
    examples = predictor.task.objective(predictor.generator).examples(items, "train")
    shown = [predictor.tokenizer.decode(each.source, skip_special_tokens=True) for each in examples]
    assert shown == [" ".join([item.row.source, *(each.target for each in item.neighbours)]) for item in items]


def test_training_goes_without_neighbours_and_gives_a_length_in_some_rows(run):
    predictor = gen.load(run)._predictor
    items = predictor.items([predictor.task.row_type(**row) for row in stories(200)])
    examples = predictor.task.objective(predictor.generator).examples(items, "train")
    shown = [predictor.tokenizer.decode(each.source) for each in examples]
    assert 5 < sum("red" not in text for text in shown) < 40
    assert 20 < sum(text.startswith(("11:", "12:", "13:")) for text in shown) < 80


def test_a_far_neighbour_is_not_shown(cli, config_file, tmp_path):
    rng = random.Random(0)
    topics = [(rng.sample(toy.WORDS, 6), " ".join(rng.sample(toy.WORDS, 3))) for _ in range(120)]
    rows = [{"source": " ".join(words), "target": target} for words, target in topics]
    twins = [row | {"source": f"{row['source']} red", "target": f"{row['target'][:-4]} blue"} for row in rows[:60]]
    toy.write_jsonl(tmp_path / "train.jsonl", rows + twins)
    assert cli("train", "--config", config_file, "retrieval.k=1").status == 0
    asked = [{"source": f"{rows[-1]['source']} pink"}, {"source": f"{topics[-1][0][0]} pink grey black white brown"}]
    near, far = explained(cli, tmp_path / "run", asked)
    assert near["model_input"].endswith(rows[-1]["target"])
    assert (far["model_input"], len(far["neighbours"])) == (far["source"], 1)
    assert explained(cli, tmp_path / "run", asked, "seq2seq.gate=false")[1]["model_input"] != far["source"]


def test_a_released_run_and_examples_that_a_row_brings_are_grounded(cli, released, tmp_path):
    run = shutil.copytree(released / "seq2seq/run", tmp_path / "old")
    added = {"source": "red smelter of Norvik has 3 plants", "target": "Norvik to close 3 plants"}
    assert cli("extend", "--run", run, "--input=-", stdin=json.dumps(added)).status == 0
    rows = [{"source": "red smelter will close"}, {"source": "pink", "examples": ["Vexor opens 7 plants"]}]
    retrieved, brought = explained(cli, run, rows, "retrieval.k=1")
    assert retrieved["model_input"] == "red smelter will close to close plants"
    assert brought["model_input"] == "pink opens plants"


def test_style_that_is_added_to_a_run_is_shown(cli, run, tmp_path):
    run = shutil.copytree(run, tmp_path / "extended")
    added = "\n".join(json.dumps({"source": f"pink {word}", "target": "pink 5550199"}) for word in toy.PLACES)
    assert cli("extend", "--run", run, "--input=-", stdin=added).status == 0
    assert "5550199" in explained(cli, run, [{"source": "pink"}], "seq2seq.gate=false")[0]["model_input"]


def test_unsupported_is_scored_beside_the_gold(cli, run, tmp_path):
    pairs = [("bal 1", "bal 1 red 9"), ("bal 2", "bal 2 red 9"), ("bal 2", "bal 1 red 9"), ("bal 1 Oslo", "bal 1")]
    rows = [{"source": "bal 1", "target": target, "prediction": prediction} for prediction, target in pairs]
    file = toy.write_jsonl(tmp_path / "predicted.jsonl", rows)
    metrics = cli("evaluate", "--run", run, "--predictions", file).json
    assert (metrics["unsupported"], metrics["unsupported_in_gold"]) == (75, 25)
    toy.write_jsonl(file, [{"target": "bal 1", "prediction": "bal 2"}])
    assert "unsupported" not in cli("evaluate", "--run", run, "--predictions", file).json


@pytest.mark.parametrize(("text", "message"), [("{", "Copy the whole run"), ('{"format_version": 99}', "Upgrade gen")])
def test_what_was_fitted_is_checked_when_a_run_is_opened(run, tmp_path, text, message):
    (shutil.copytree(run, tmp_path / "copy") / "fitted.json").write_text(text)
    with pytest.raises(gen.GenError, match=message):
        gen.load(tmp_path / "copy")


def test_without_neighbours_too_a_beam_that_invents_nothing_is_preferred(cli, run):
    grounded, published = (
        explained(cli, run, WITHOUT_NUMBERS, "retrieval.k=0", "decoding.n_best=12", f"seq2seq.grounded={is_on}")
        for is_on in ("true", "false")
    )
    clean = [[each for each in row["alternatives"] if set(each["text"]).isdisjoint("012345678")] for row in published]
    assert any(clean)
    assert all(row["alternatives"][0] == each[0] for row, each in zip(grounded, clean, strict=True) if each)
