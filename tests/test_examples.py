"""The examples of today's manual run, and so do those of the released ones. So does the demo."""

import csv
import json
import re
import tarfile
from importlib import import_module
from itertools import islice, pairwise, product
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gen.tasks.loading import load_config
from gen.tasks.registry import TASKS
from tests import toy
from tests.manual import ROOT, Manual

pytestmark = pytest.mark.slow

RELEASES = ("3701067", "67c8ba8")
HEADLINE_PAGES = ("README.md", "commands.md", "runs.md", "python.md", "files.md", "retrieval.md", "compare.md")


def released_pages(commit):
    """Return the pages of a release's manual by name, without unpacking the rest of its archive."""
    with tarfile.open(ROOT / f"tests/release/{commit}.tar.xz") as archive:
        members = (member for member in archive if Path(member.name).parent.name == "manual")
        return {Path(member.name).name: archive.extractfile(member).read().decode() for member in members}


PAGES = {"today": Manual.of_today().pages} | {commit: released_pages(commit) for commit in RELEASES}


def distinct_versions(*pages, among=tuple(PAGES)):
    """Return the versions of the manual, without those whose examples on these pages repeat an earlier version's."""
    versions = {}
    for version in among:
        text = "".join(PAGES[version].get(page, "") for page in pages)
        examples = re.findall(r"```\w+\n.*?```", text, re.DOTALL)
        versions.setdefault(tuple(examples), version)
    return list(versions.values())


def for_each_version_of(*pages, among=tuple(PAGES)):
    """Run a test with each `manual` that has examples of its own on these pages."""
    return pytest.mark.parametrize("manual", distinct_versions(*pages, among=among), indirect=True)


@pytest.fixture(autouse=True)
def few_epochs(monkeypatch):
    """The examples have a handful of rows, which would get up to 200."""
    for name in ("_MOST_EPOCHS", "_USEFUL_EPOCHS"):
        monkeypatch.setattr(f"gen.recipe.budget.{name}", 2)


@pytest.fixture
def manual(request, unpacked):
    return Manual.of_today() if request.param == "today" else Manual((unpacked(request.param) / "manual").glob("*.md"))


def read_rows(name):
    if name.endswith(".csv"):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    return toy.read_jsonl(Path(name))


@pytest.fixture
def cli(cli):
    """Run a command of the manual, and check that its output covers every row of its input."""

    def run(command, *arguments):
        result = cli(command, *arguments)
        assert result.status == 0, result.err
        options = dict(pairwise(arguments))
        if command in ("generate", "dedupe") and "--output-format" not in options:
            given = read_rows(options["--input"])
            written = result.rows if options["--output"] == "-" else read_rows(options["--output"])
            assert len(written) == len(given) > 0
            for before, after in zip(given, written, strict=True):
                assert before.items() <= after.items()
                assert any(name.startswith(("prediction", "cluster", "link")) for name in after)
        if command == "evaluate" and "--truth" not in options:
            assert result.json["rows"] == len(read_rows(options.get("--input") or options["--predictions"]))
        return result

    return run


@for_each_version_of(*HEADLINE_PAGES)
def test_the_headline_examples_run(manual, t5, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    rows = [{"article": row["source"], "headline": row["target"]} for row in toy.rows(25)]
    toy.write_jsonl(Path("train.jsonl"), rows[:20])
    toy.write_jsonl(Path("test.jsonl"), rows[20:])
    toy.write_jsonl(Path("new.jsonl"), [{"article": "bal ban", "headline": "red"}])
    config = YAML(typ="safe", pure=True).load(manual.blocks("README.md", "yaml")[0])
    # A file of a real size gets retrieval from the recipe, and `gen extend` needs it.
    Path("headlines.yaml").write_text(json.dumps({"retrieval": {"k": 3}} | config | {"model": str(t5)}))
    manual.run_examples(cli, *(page for page in HEADLINE_PAGES if page in manual.pages))
    assert len(toy.read_jsonl(Path("predictions.jsonl"))) == 5


@for_each_version_of("seq2seq.md")
def test_the_generation_examples_run(manual, t5, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TASKS["seq2seq"], "english_models", [TASKS["seq2seq"].english_models[0]._replace(name=str(t5))])
    for name in ("train.csv", "test.csv"):
        Path(name).write_text(manual.blocks("seq2seq.md", "csv")[0])
    manual.run_examples(cli, "seq2seq.md")
    assert "source: ticket" in Path("subjects.yaml").read_text()


def test_the_classification_examples_run(t5, tmp_path, monkeypatch, cli):
    manual = Manual.of_today()
    monkeypatch.chdir(tmp_path)
    for name in ("train.csv", "test.csv"):
        Path(name).write_text(manual.blocks("classify.md", "csv")[0])
    config = YAML(typ="safe", pure=True).load(manual.blocks("classify.md", "yaml")[0])
    config["data"]["hold_out"] = 0
    config |= {"model": str(t5), "training": {"epochs": 60, "learning_rate": 0.01, "dropout": 0}}
    Path("intents.yaml").write_text(json.dumps(config))
    Path("tickets.csv").write_text(manual.blocks("classify.md", "csv")[1])
    tickets = YAML(typ="safe", pure=True).load(manual.blocks("classify.md", "yaml")[1])
    Path("tickets.yaml").write_text(json.dumps(tickets | {"model": str(t5)}))
    manual.run_examples(cli, "classify.md", "review.md")
    rows = toy.read_jsonl(Path("labelled.jsonl"))
    assert [row["prediction"]["label"] for row in rows] == [row["label"] for row in rows]


@for_each_version_of("speed.md")
def test_the_settings_that_save_memory_are_valid(manual):
    given = YAML(typ="safe", pure=True).load(manual.blocks("speed.md", "yaml")[0])
    assert load_config({"task": "ner", "model": "", "output": "", "data": {"train": ""}} | given).training.lora.r


@for_each_version_of("ner.md")
def test_the_entity_examples_run(manual, bart, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name in ("train.jsonl", "test.jsonl"):
        Path(name).write_text(manual.blocks("ner.md", "json")[0] * 3)
    Path("dishes.conll").write_text(manual.blocks("ner.md", "text")[0])
    settings = "".join(manual.blocks("ner.md", "yaml")).replace("facebook/bart-base", str(bart))
    Path("entities.yaml").write_text(settings)
    manual.run_examples(cli, "ner.md")
    assert "Bangkok" in Path("errors.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("manual", "page", "config"),
    [
        *((version, "qa.md", "answers.yaml") for version in distinct_versions("qa.md")),
        *((version, "match.md", "pairs.yaml") for version in distinct_versions("match.md")),
    ],
    indirect=["manual"],
)
def test_the_question_and_matching_examples_run(manual, t5, tmp_path, monkeypatch, cli, page, config):
    monkeypatch.chdir(tmp_path)
    for name in ("train.jsonl", "test.jsonl", "other.jsonl", "pairs.jsonl"):
        Path(name).write_text(manual.blocks(page, "json")[0] * 2)
    for name, table in product(("firms.csv", "register.csv"), manual.blocks("match.md", "csv")):
        Path(name).write_text(table)
    settings = manual.blocks(page, "yaml")[0]
    model = t5 if "flan-t5" in settings else toy.save_bert(tmp_path)
    Path(config).write_text(re.sub("model: .*", f"model: {model}", settings))
    manual.run_examples(cli, page)


def test_the_extraction_examples_run(tmp_path, monkeypatch, cli):
    manual = Manual.of_today()
    monkeypatch.chdir(tmp_path)
    table = manual.blocks("extract.md", "csv")[0]
    for name in ("train.csv", "test.csv"):
        Path(name).write_text(table, encoding="utf-8")
    model = toy.save_xlm_roberta(tmp_path, set(table) - set("\n\u3000 "))
    Path("invoices.yaml").write_text(re.sub("model: .*", f"model: {model}", manual.blocks("extract.md", "yaml")[0]))
    manual.run_examples(cli, "extract.md")
    assert "prediction_amount_score" in read_rows("filled.csv")[0]


def test_the_dedupe_examples_run(tmp_path, monkeypatch, cli):
    manual = Manual.of_today()
    monkeypatch.chdir(tmp_path)
    for name in ("firms.csv", "register.csv"):
        Path(name).write_text(manual.blocks("dedupe.md", "csv")[0])
    manual.run_examples(cli, "dedupe.md")
    assert [line.split(",")[4] for line in Path("clusters.csv").read_text().splitlines()[1:]] == list("00112")


@for_each_version_of("ja.md", "models.md", among=RELEASES)
def test_the_japanese_examples_run(manual, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    toy.save_xlm_roberta(
        tmp_path, letters=set("".join(manual.blocks("ja.md", "json")) + "です固有表現はありません") - {"\n"}
    )
    headline, entities = manual.blocks("ja.md", "json")
    files = {"train.jsonl": headline, "test.jsonl": headline, "entities.jsonl": entities}
    files |= zip(["headlines.yaml", "entities.yaml"], manual.blocks("ja.md", "yaml"), strict=True)
    if "training.head" not in manual.pages["models.md"]:  # the changelog's upgrade step for opening the decoder
        files["entities.yaml"] += "training: {head: false}\n"
    for name, text in files.items():
        Path(name).write_text(text.replace("FacebookAI/xlm-roberta-base", str(tmp_path)), encoding="utf-8")
    manual.run_examples(cli, "ja.md", "models.md")
    assert "山田太郎" in Path("errors.html").read_text(encoding="utf-8")


@for_each_version_of("scoring.md")
def test_the_scoring_examples_run_on_real_checkpoints(manual, cli):
    manual.run_examples(cli, "scoring.md")


@pytest.fixture
def demo(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return import_module("demo")


def test_the_demo_keeps_rows_whose_target_shares_little_with_their_source(demo):
    def shared_fraction(source, target):
        source_words, target_words = (set(re.findall(r"[a-z0-9]+", text.lower())) for text in (source, target))
        return len(source_words & target_words) / len(target_words)

    demo.write_data()
    for path in (demo.TRAIN, demo.TEST):
        assert min(shared_fraction(*row.values()) for row in toy.read_jsonl(path)) < 0.5


def test_the_demo_takes_the_first_rows_and_tests_on_other_products(demo):
    demo.write_data()
    train = toy.read_jsonl(demo.TRAIN)
    assert train == list(islice(demo.tickets(demo.TRAINING_PRODUCTS, seed=0), demo.TRAIN_ROWS))
    assert toy.read_jsonl(demo.TEST) == list(islice(demo.tickets(demo.TEST_PRODUCTS, seed=1), demo.TEST_ROWS))
    assert not [product for product in demo.TEST_PRODUCTS.split(", ") if product in json.dumps(train)]


def test_the_demo_shows_the_first_rows_and_not_the_most_confident(demo, capsys):
    demo.write_data()
    rows = [
        row | {"prediction": f"prediction{number}", "alternatives": [{"score": number}], "neighbours": []}
        for number, row in enumerate(toy.read_jsonl(demo.TEST))
    ]
    demo.show_rows(rows, rows)
    assert re.findall(r"after +prediction(\d+)", capsys.readouterr().out) == ["0", "1", "2", "3"]


def test_the_demo_prints_its_scores_beside_the_baselines(demo, t5, monkeypatch, capsys):
    config = YAML(typ="safe", pure=True).load(ROOT / demo.CONFIG)
    config |= {"model": str(t5), "training": {"max_steps": 2}, "decoding": {"max_new_tokens": 4}}
    demo.CONFIG.parent.mkdir()
    demo.CONFIG.write_text(json.dumps(config))
    monkeypatch.setattr(demo, "TEST_ROWS", 8)
    demo.main()
    scores = dict(re.findall(r"^(\w+ \w+) +(\d+\.\d) ", capsys.readouterr().out, re.MULTILINE))
    assert list(scores) == ["first words", "nearest neighbour", "before training", "after training"]
    assert float(scores["nearest neighbour"]) > 0
