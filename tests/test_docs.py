"""The manual says what the code does."""

import re
from collections import Counter
from importlib import import_module
from itertools import chain

import pytest
from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from gen.config.schema import Section
from gen.tasks.loading import load_config
from gen.tasks.registry import TASKS
from tests.manual import ROOT, Manual

PAGES = Manual.of_today().pages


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


@pytest.mark.parametrize("task", TASKS)
def test_the_config_page_has_every_key_with_its_default(task):
    sections = PAGES["config.md"].split("\n## ")
    shared = "\n".join(section for section in sections if not section.startswith("Task "))
    (own,) = (section for section in sections if section.startswith(f"Task `{task}`"))
    assert documented(shared) | documented(own) == dict(defaults(TASKS[task].config_type))


@pytest.mark.parametrize("package", ["gen", "gen.tasks", "retrieval", "templates"])
def test_the_public_names_are_those_in_the_manual(package):
    listed = re.findall(rf"^\| `{package}\.(?!tasks\.)(\w+).*?` \|", "".join(PAGES.values()), re.MULTILINE)
    keys = {".".join(key.split(".")[:2]) for task in TASKS.values() for key, _ in defaults(task.config_type)}
    assert {name for name in listed if f"{package}.{name}" not in keys} == set(import_module(package).__all__)


@pytest.mark.parametrize(
    "path",
    [*ROOT.glob("configs/*.yaml"), *ROOT.glob("examples/*.yaml"), *ROOT.glob("benchmarks/tuned/*.yaml")],
    ids=lambda p: p.name,
)
def test_a_shipped_config_is_valid_and_opens_with_its_command(path):
    assert load_config(path).output.parts[0] == "runs"
    assert f"gen train --config {path.relative_to(ROOT)}" in path.read_text(encoding="utf-8").splitlines()[0]


def anchors(page):
    """Return the anchors that GitHub gives to the headings of a page."""
    headings = re.findall(r"^#+ (.*)", without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def without_code(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def broken_links(page):
    for link in re.findall(r"]\((?!https?:)([^)]*)\)", without_code(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_links_lead_somewhere():
    pages = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)]
    assert not broken, "\n".join(broken)


def test_one_name_means_one_class():
    sources = [path for package in ("gen", "retrieval", "templates") for path in (ROOT / package).rglob("*.py")]
    names = [re.findall(r"^class ([A-Z]\w*)", path.read_text(encoding="utf-8"), re.MULTILINE) for path in sources]
    assert [name for name, count in Counter(chain(*names)).items() if count > 1] == []
