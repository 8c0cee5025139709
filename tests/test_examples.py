"""The examples of today's manual run, and so do those of the released one."""

from itertools import product
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gen.tasks.loading import load_config
from gen.tasks.registry import TASKS
from tests import toy
from tests.manual import Manual


@pytest.fixture(autouse=True)
def few_epochs(monkeypatch):
    """The examples have a handful of rows, which would get up to 200."""
    for name in ("_MOST_EPOCHS", "_USEFUL_EPOCHS"):
        monkeypatch.setattr(f"gen.recipe.budget.{name}", 2)


@pytest.fixture(params=["today", "3701067"])
def manual(request, released):
    return Manual.of_today() if request.param == "today" else Manual((released / "manual").glob("*.md"))


def test_the_headline_examples_run(manual, t5, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    rows = [{"article": row["source"], "headline": row["target"]} for row in toy.rows(25)]
    toy.write_jsonl(Path("train.jsonl"), rows[:20])
    toy.write_jsonl(Path("test.jsonl"), rows[20:])
    toy.write_jsonl(Path("new.jsonl"), [{"article": "bal ban", "headline": "red"}])
    Path("headlines.yaml").write_text(manual.blocks("README.md", "yaml")[0].replace("google-t5/t5-small", str(t5)))
    manual.run_examples(cli, "README.md", "commands.md", "files.md", "retrieval.md", "compare.md")
    assert len(toy.read_jsonl(Path("predictions.jsonl"))) == 5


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
    Path("intents.yaml").write_text(manual.blocks("classify.md", "yaml")[0].replace("google/flan-t5-small", str(t5)))
    manual.run_examples(cli, "classify.md")
    assert {row["prediction"]["label"] for row in toy.read_jsonl(Path("labelled.jsonl"))} <= {
        "card_arrival",
        "transfer_fee",
    }


def test_the_settings_that_save_memory_are_valid(manual):
    given = YAML(typ="safe", pure=True).load(manual.blocks("speed.md", "yaml")[0])
    assert load_config({"task": "ner", "model": "", "output": "", "data": {"train": ""}} | given).training.lora.r


def test_the_entity_examples_run(manual, bart, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name in ("train.jsonl", "test.jsonl"):
        Path(name).write_text(manual.blocks("ner.md", "json")[0] * 3)
    Path("dishes.conll").write_text(manual.blocks("ner.md", "text")[0])
    settings = "".join(manual.blocks("ner.md", "yaml")).replace("facebook/bart-base", str(bart))
    Path("entities.yaml").write_text(settings)
    manual.run_examples(cli, "ner.md")
    assert "Bangkok" in Path("errors.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("page", "config"), [("qa.md", "answers.yaml"), ("match.md", "pairs.yaml")])
def test_the_question_and_matching_examples_run(manual, t5, tmp_path, monkeypatch, cli, page, config):
    monkeypatch.chdir(tmp_path)
    for name in ("train.jsonl", "test.jsonl", "other.jsonl", "pairs.jsonl"):
        Path(name).write_text(manual.blocks(page, "json")[0] * 2)
    for name, table in product(("firms.csv", "register.csv"), manual.blocks("match.md", "csv")):
        Path(name).write_text(table)
    Path(config).write_text(manual.blocks(page, "yaml")[0].replace("google/flan-t5-small", str(t5)))
    manual.run_examples(cli, page)


def test_the_dedupe_examples_run(tmp_path, monkeypatch, cli):
    manual = Manual.of_today()
    monkeypatch.chdir(tmp_path)
    for name in ("firms.csv", "register.csv"):
        Path(name).write_text(manual.blocks("dedupe.md", "csv")[0])
    manual.run_examples(cli, "dedupe.md")
    assert [line.split(",")[4] for line in Path("clusters.csv").read_text().splitlines()[1:]] == list("00112")


def test_the_japanese_examples_run(manual, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    toy.save_xlm_roberta(
        tmp_path, letters=set("".join(manual.blocks("ja.md", "json")) + "です固有表現はありません") - {"\n"}
    )
    headline, entities = manual.blocks("ja.md", "json")
    files = {"train.jsonl": headline, "test.jsonl": headline, "entities.jsonl": entities}
    files |= zip(["headlines.yaml", "entities.yaml"], manual.blocks("ja.md", "yaml"), strict=True)
    for name, text in files.items():
        Path(name).write_text(text.replace("FacebookAI/xlm-roberta-base", str(tmp_path)), encoding="utf-8")
    manual.run_examples(cli, "ja.md", "models.md")
    assert "山田太郎" in Path("errors.html").read_text(encoding="utf-8")


def test_the_scoring_examples_run_on_real_checkpoints(released, cli):
    manuals = (Manual.of_today(), Manual([released / "manual/scoring.md"]))
    for manual in {tuple(each.blocks("scoring.md", "python")): each for each in manuals}.values():  # they are slow
        manual.run_examples(cli, "scoring.md")
