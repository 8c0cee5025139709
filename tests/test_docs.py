"""The manual says what the code does."""

import re
from collections import Counter
from importlib import import_module
from itertools import chain

import pytest

from docs.generate_reference import BLOCKS, TASK_PAGES, commands, regenerated, settings_of
from gen.config.schema import Config, Decoding, key_paths
from gen.decoding.settings import OWN_KEYS
from gen.tasks.loading import load_config
from gen.tasks.registry import TASKS
from tests.manual import ROOT, Manual

PAGES = Manual.of_today().pages


@pytest.mark.parametrize("page", BLOCKS)
def test_a_reference_page_is_up_to_date(page):
    assert PAGES[page] == regenerated(page), "Run `make reference`."


def test_every_setting_has_a_description_and_is_on_the_page():
    settings = [setting for task in TASK_PAGES for setting in settings_of(TASKS[task].config_type)]
    passed_on = {f"decoding.{key}" for key in Decoding.model_fields.keys() - OWN_KEYS}
    assert {setting.key for setting in settings if not setting.description} - passed_on == set()
    keys = {setting.key for setting in settings}
    assert [key for key in keys if f"`{key}`" not in PAGES["config.md"]] == []
    internal = re.findall(r"`(\w+\.\w+)`[,.]", PAGES["config.md"].partition("describe them:")[2])
    assert internal and set(internal) <= keys
    assert TASK_PAGES.keys() == {path.parent.name for path in ROOT.glob("gen/tasks/*/config.py")}


def test_every_command_and_option_has_a_description():
    assert [name for name, command in commands().items() if not command.help] == []
    assert [(name, p.name) for name, command in commands().items() for p in command.params if not p.help] == []


@pytest.mark.parametrize("package", ["gen", "gen.tasks", "retrieval", "templates"])
def test_the_public_names_are_those_in_the_manual(package):
    listed = re.findall(rf"^\| `{package}\.(?!tasks\.)(\w+).*?` \|", "".join(PAGES.values()), re.MULTILINE)
    keys = set(key_paths(Config))
    assert {name for name in listed if f"{package}.{name}" not in keys} == set(import_module(package).__all__)


@pytest.mark.parametrize(
    "path",
    [*ROOT.glob("configs/*.yaml"), *ROOT.glob("examples/*.yaml")],
    ids=lambda p: p.name,
)
def test_a_shipped_config_is_valid_and_opens_with_its_command(path):
    assert load_config(path).output.parts[0] == "runs"
    assert f"gen train --config {path.relative_to(ROOT)}" in path.read_text(encoding="utf-8").splitlines()[0]


def anchors(page):
    """Return the anchors that GitHub gives to the headings of a page."""
    headings = re.findall(r"^#+ (.*)", without_code(page), re.MULTILINE)
    return {re.sub(r"]\(.*?\)|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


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
