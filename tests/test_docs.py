"""The manual says what the code does."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

import gen
from gen.config.loading import load_config
from gen.config.schema import Section
from gen.tasks import TASKS
from tests import toy

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def defaults(section, default=None, prefix=""):
    for key, field in section.model_fields.items():
        value = getattr(default, key) if isinstance(default, Section) else field.default
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from defaults(field.annotation, value, f"{prefix}{key}.")
        else:
            yield prefix + key, "required" if field.is_required() else to_jsonable_python(value)


def documented(section):
    listed = [key for row in re.findall(r"^\| \w.*", section, re.MULTILINE) for key in re.findall(r"`(\w+\.\w+)`", row)]
    rows = re.findall(r"^\| `([\w.]+)` \|(.*?)\|", section, re.MULTILINE)
    return dict.fromkeys(listed) | {key: YAML(typ="safe", pure=True).load(value.strip(" `")) for key, value in rows}


def run_examples(cli, *pages):
    for page in pages:
        for command in re.findall(r"^gen (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
            assert cli(*shlex.split(command, comments=True)).status == 0, command
        names = {}
        for code in blocks(page, "python"):
            exec(code, names)


@pytest.mark.parametrize("task", TASKS)
def test_the_config_page_has_every_key_with_its_default(task):
    sections = PAGES["config.md"].split("\n## ")
    shared = "\n".join(section for section in sections if not section.startswith("Task "))
    (own,) = (section for section in sections if section.startswith(f"Task `{task}`"))
    assert documented(shared) | documented(own) == dict(defaults(TASKS[task].config_type))


@pytest.mark.parametrize("package", ["gen", "retrieval", "templates"])
def test_the_public_names_are_those_in_the_manual(package):
    listed = re.findall(rf"^\| `{package}\.(\w+).*?` \|", "".join(PAGES.values()), re.MULTILINE)
    keys = {".".join(key.split(".")[:2]) for task in TASKS.values() for key, _ in defaults(task.config_type)}
    assert {name for name in listed if f"{package}.{name}" not in keys} == set(import_module(package).__all__)


@pytest.mark.parametrize("path", [*ROOT.glob("configs/*.yaml"), *ROOT.glob("examples/*.yaml")], ids=lambda p: p.name)
def test_a_shipped_config_is_valid_and_opens_with_its_command(path):
    assert load_config(path).output.parts[0] == "runs"
    assert f"gen train --config {path.relative_to(ROOT)}" in path.read_text(encoding="utf-8").splitlines()[0]


def test_the_headline_examples_run(t5, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    rows = [{"article": row["source"], "headline": row["target"]} for row in toy.rows(25)]
    toy.write_jsonl(Path("train.jsonl"), rows[:20])
    toy.write_jsonl(Path("test.jsonl"), rows[20:])
    toy.write_jsonl(Path("new.jsonl"), [{"article": "bal ban", "headline": "red"}])
    Path("headlines.yaml").write_text(blocks("README.md", "yaml")[0].replace("google-t5/t5-small", str(t5)))
    run_examples(cli, "README.md", "commands.md", "files.md", "retrieval.md", "compare.md")
    assert len(toy.read_jsonl(Path("predictions.jsonl"))) == 5


def test_the_generation_examples_run(t5, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TASKS["seq2seq"], "english_model", str(t5))
    for name in ("train.csv", "test.csv"):
        Path(name).write_text(blocks("seq2seq.md", "csv")[0])
    run_examples(cli, "seq2seq.md")
    assert "source: ticket" in Path("subjects.yaml").read_text()


def test_the_settings_that_save_memory_are_valid():
    given = YAML(typ="safe", pure=True).load(blocks("speed.md", "yaml")[0])
    assert load_config({"task": "ner", "model": "", "output": "", "data": {"train": ""}} | given).training.lora.r


def test_the_task_of_the_architecture_page_learns(t5, tmp_path, monkeypatch):
    exec(blocks("architecture.md", "python")[0], names := {"__name__": __name__})
    monkeypatch.setitem(TASKS, "classify", names["Classify"])
    rows = [{"text": "bal ban", "label": "red"}, {"text": "ban", "label": "blue"}] * 4
    config = {"task": "classify", "model": str(t5), "output": tmp_path / "run", "data": {"train": rows}}
    assert gen.train(config, ["training={max_steps: 40, learning_rate: 5e-3}"]).evaluate(rows)["accuracy"] == 100


def test_the_entity_examples_run(bart, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name in ("train.jsonl", "test.jsonl"):
        Path(name).write_text(blocks("ner.md", "json")[0] * 3)
    Path("dishes.conll").write_text(blocks("ner.md", "text")[0])
    settings = "".join(blocks("ner.md", "yaml")).replace("facebook/bart-base", str(bart))
    Path("entities.yaml").write_text(settings)
    run_examples(cli, "ner.md")
    assert "Bangkok" in Path("errors.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("page", "config"), [("qa.md", "answers.yaml"), ("match.md", "pairs.yaml")])
def test_the_question_and_matching_examples_run(t5, tmp_path, monkeypatch, cli, page, config):
    monkeypatch.chdir(tmp_path)
    for name in ("train.jsonl", "test.jsonl", "other.jsonl", "pairs.jsonl"):
        Path(name).write_text(blocks(page, "json")[0] * 2)
    for name in ("firms.csv", "register.csv"):
        Path(name).write_text(blocks("match.md", "csv")[0])
    Path(config).write_text(blocks(page, "yaml")[0].replace("google/flan-t5-small", str(t5)))
    run_examples(cli, page)


def test_the_japanese_examples_run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    toy.save_xlm_roberta(tmp_path, letters=set("".join(blocks("ja.md", "json")) + "です固有表現はありません") - {"\n"})
    headline, entities = blocks("ja.md", "json")
    files = {"train.jsonl": headline, "test.jsonl": headline, "entities.jsonl": entities}
    files |= zip(["headlines.yaml", "entities.yaml"], blocks("ja.md", "yaml"), strict=True)
    for name, text in files.items():
        Path(name).write_text(text.replace("FacebookAI/xlm-roberta-base", str(tmp_path)), encoding="utf-8")
    run_examples(cli, "ja.md", "models.md")
    assert "山田太郎" in Path("errors.html").read_text(encoding="utf-8")


def test_the_scoring_examples_run_on_real_checkpoints(cli):
    run_examples(cli, "scoring.md")


def test_links_lead_somewhere():
    for name, page in PAGES.items():
        for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page):
            assert (ROOT / ("" if name == "README.md" else "docs") / (file or name)).is_file(), (name, file)
            headings = re.findall(r"^#+ (.*)", PAGES.get(Path(file or name).name, ""), re.MULTILINE)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)], name
