"""A span is a place: in a sentence, among its neighbours and on its line."""

import json
import random
import re
from functools import partial

import pytest
import torch

import gen
from gen.copying import CopyingConfig
from templates import Recognizer
from tests import toy

pytestmark = pytest.mark.slow

LEARNING = [*toy.QUICK_LEARNING, "training.batch_size=16", "training.learning_rate=5e-3", "training.max_steps=350"]
COPYING = ["training.decoder_learning_rate=1e-3", "training.freeze_embeddings=false", "training.max_steps=150"]
NAMES, OTHERS = toy.PEOPLE[:4], toy.FILLERS[:4]


def row_of(marked):
    """A row from `[Ann:PER] flew`."""
    text, entities = "", []
    for before, name, label in re.findall(r"([^\[]*)(?:\[([^:]+):(\w+)\])?", marked):
        text += before + name
        entities += [{"start": len(text) - len(name), "end": len(text), "label": label}] if name else []
    return {"text": text, "entities": entities}


def twice(count, seed=0):
    """After `red` a name is a place, after `blue` it is none, and otherwise it is a person."""
    rng = random.Random(seed)
    for name in rng.choices(NAMES, k=count):
        parts = [f"{rng.choice(OTHERS)} [{name}:PER]", f"red [{name}:LOC]", f"blue {name}"]
        yield row_of(" ".join(rng.sample(parts, 2)))


def trained(model, folder, rows, *overrides):
    config = toy.settings(model, folder, list(rows)) | {"task": "ner", "decoding": {}, "lengths": {}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gen.copying.model.CopyingConfig", partial(CopyingConfig, width=48))
        templates = 'ner.templates={entity: "{span} black {label}", none: "{span} white"}'
        return gen.train(config, [*LEARNING, templates, "ner.labels={PER: pink, LOC: green}", *overrides])


def with_head(encoder, folder, rows, *overrides):
    config = toy.settings(encoder, folder, list(rows)) | {"task": "ner", "decoding": {}, "lengths": {}}
    return gen.train(config, [*LEARNING, *COPYING, *overrides])


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return toy.save_xlm_roberta(tmp_path_factory.mktemp("encoder"), toy._JAPANESE + "！")


@pytest.fixture(scope="module")
def pointing(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pointing")
    trained(encoder, folder, twice(300), *COPYING)
    return folder / "run"


@pytest.fixture(scope="module")
def head_run(encoder, tmp_path_factory):
    """It has a dictionary, whose file is gone. Its dev lacks three entities in ten."""
    folder = tmp_path_factory.mktemp("head")
    (file := folder / "names.csv").write_text(f"name,label\n{NAMES[0]},PER\n京,LOC\n")
    rng = random.Random(0)
    rows = [row | {"entities": [own for own in row["entities"] if rng.random() < 0.7]} for row in twice(200, seed=1)]
    dev = toy.write_jsonl(folder / "dev.jsonl", rows)
    overrides = [f"ner.dictionary={file}", "language=ja", f"data.dev={dev}", "training.eval_steps=999"]
    with_head(encoder, folder, twice(300), *overrides)
    file.unlink()
    return folder / "run"


def test_a_pretrained_decoder_gives_each_place_its_own_label(model, tmp_path):
    assert trained(model, tmp_path, twice(300)).evaluate(twice(40, seed=1))["f1"] > 90


@pytest.mark.parametrize("run", ["pointing", "head_run"])
def test_so_does_an_encoder(request, run):
    assert gen.load(request.getfixturevalue(run)).evaluate(twice(40, seed=1))["f1"] > 95


@pytest.mark.parametrize("search", ["fast", "exhaustive"])
def test_the_tree_points_as_one_row_per_template_does(pointing, search):
    run, rows = gen.load(pointing), [*twice(3, seed=1), row_of("red\nbal bal bus dan")]
    settings = {"search": search, "threshold": 0, "nested": True, "prune": 0, "max_words": 2}
    settings["templates"] = {"entity": "{span} black {label}", "none": "{span} white"}
    both = [
        Recognizer(run.model, run.tokenizer, {"PER": "pink", "LOC": "green"}, tree=tree, **settings)
        for tree in (True, False)
    ]
    tree, plain = (
        [
            (each.start, each.end, each.label, each.score)
            for own in one.find([row["text"] for row in rows])
            for each in own
        ]
        for one in both
    )
    assert tree == [(*each[:3], pytest.approx(each[3], rel=1e-3, abs=1e-6)) for each in plain] != []
    losses = [
        one.loss([each for row in rows for each in one.lessons(row["text"], map(dict.values, row["entities"]))])
        for one in both
    ]
    torch.testing.assert_close(*losses, rtol=1e-3, atol=1e-4)


def test_only_a_string_that_repeats_is_named_by_the_words_before_it(t5):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(t5)
    recognizer = Recognizer(AutoModelForSeq2SeqLM.from_pretrained(t5), tokenizer, ["PER"], max_words=1)
    (spans,) = recognizer._candidates(recognizer.lessons("bal red bal blue red bal dan", []), [0])
    names = [tokenizer.decode(list(spans.name(place)), skip_special_tokens=True).split() for place in spans.at]
    assert [" ".join(name) for name in names if name[0] != "red"] == [
        "bal bal",
        "bal bal red bal",
        "blue",
        "bal blue red bal",
        "dan",
    ]


def test_a_sentence_is_read_with_its_neighbours_its_line_breaks_and_a_name_that_holds_a_full_stop(encoder, tmp_path):
    def rows(count, seed):
        rng = random.Random(seed)
        for _ in range(count):
            (first, second), city = rng.sample(NAMES, 2), rng.choice(toy.CITIES)
            kinds = [
                f"red。 [{first}:LOC]",
                f"blue。 [{first}:PER]",
                f"[{first} {second}:PER]",
                f"[{first}:PER]\n[{second}:LOC]",
            ]
            yield row_of(rng.choice([*kinds, f"[{city}。:LOC]で大雨", f"[大雪！{city}:PER]です"]))

    run = with_head(encoder, tmp_path, rows(400, 0), "language=ja", "training.max_steps=250")
    assert run.evaluate(rows(60, 1))["f1"] > 95
    predictor = run._predictor
    with predictor.job() as job:
        assert (
            predictor.outcomes(predictor.items([predictor.task.row_type(text="a \r\n b")]), job)[0].model_input
            == "a\nb"
        )


def test_what_training_has_not_met_is_not_shown_and_the_published_method_has_none_of_it(t5, tmp_path):
    def flags(folder, rows, *overrides):
        (tmp_path / folder).mkdir()
        settings = trained(t5, tmp_path / folder, rows, "training.max_steps=1", *overrides)._predictor.task.config.ner
        return settings.places, settings.context, settings.line_breaks

    several = [row_of("[bal:PER] blue. Bus\n[ban:LOC]")] * 4
    assert flags("plain", twice(8)) == (True, False, False)
    assert flags("several", several) == (True, True, True)
    assert flags("paper", several, "ner.loss=paper") == (False, False, False)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.csv", "name,label\n{},LOC\n"),
        ("names.tsv", "{}\tLOC\nother\tPER\n"),
        ("names.jsonl", '{{"pattern": "{}", "label": "LOC"}}\n'),
    ],
)
@pytest.mark.parametrize("run", ["pointing", "head_run"])
def test_a_known_name_is_judged_though_it_is_long_and_would_be_pruned(request, run, tmp_path, name, content):
    folder = request.getfixturevalue(run)
    known, rows = "dan dan dan dan", [{"text": "red dan dan dan dan blue"}]
    (tmp_path / name).write_text(content.format(known))
    settings = ["ner.max_words=2", "ner.threshold=0", "ner.prune=0.9", "ner.nested=true"]
    before, after = (
        gen.load(folder, [*settings, *more]).predict(rows)[0] for more in ([], [f"ner.dictionary={tmp_path / name}"])
    )
    assert [[each["text"] for each in found].count(known) for found in (before, after)] == [0, 1]


def test_a_head_gives_a_known_name_its_edges_if_its_words_look_like_entities(head_run, tmp_path):
    name = f"{NAMES[1]} {OTHERS[0]} {NAMES[2]}"
    (file := tmp_path / "names.csv").write_text(f"name,label\n{name},PER\n")
    rows = [{"text": f"{OTHERS[1]} {name}"}]
    for overrides, is_found in (([], False), ([f"ner.dictionary={file}"], True)):
        (found,) = gen.load(head_run, ["ner.max_words=2", *overrides]).predict(rows)
        assert (name in [entity["text"] for entity in found]) == is_found


def test_a_run_keeps_its_dictionary_and_the_model_may_refuse_a_hit(head_run):
    (found,) = gen.load(head_run).predict([{"text": f"blue {NAMES[0]} red {NAMES[0]}"}])
    assert [(each["start"], each["label"]) for each in found] == [(13, "LOC")]
    (found,) = gen.load(head_run, ["ner.threshold=0", "ner.nested=true"]).predict([{"text": "東京"}])
    assert "京" in [each["text"] for each in found]


@pytest.mark.parametrize(
    ("content", "message"),
    [("name,label\nbal,ORG\n", "line 2: the run has no label 'ORG'"), ("word,kind\nbal,PER\n", "`name` and `label`")],
)
def test_a_wrong_dictionary_is_refused(pointing, tmp_path, content, message):
    (tmp_path / "names.csv").write_text(content)
    with pytest.raises(gen.GenError, match=message):
        gen.load(pointing, [f"ner.dictionary={tmp_path / 'names.csv'}"]).predict([{"text": "bal"}])


def test_scores_are_calibrated_on_dev_and_the_report_plots_them(head_run, tmp_path, cli):
    """Dev lacks three entities in ten, so the sure ones are right only so often."""
    dev = head_run.parent / "dev.jsonl"
    rows = toy.read_jsonl(dev)
    run = gen.load(head_run)
    raw = gen.load(head_run, ["ner.scale=1", "ner.bias=0"])
    own, before = ([each["score"] for found in one.predict(rows) for each in found] for one in (run, raw))
    precision = json.loads((head_run / "metrics.json").read_bytes())["dev"]["precision"] / 100
    assert sum(own) / len(own) == pytest.approx(precision, abs=0.02) != sum(before) / len(before)
    assert cli("evaluate", "--run", head_run, "--input", dev, "--report", tmp_path / "page.html").status == 0
    assert f"<td>100%</td><td>{precision:.1%}</td>" in (tmp_path / "page.html").read_text(encoding="utf-8")
