"""The small install is the same package with fewer libraries."""

import tomllib

from tests.manual import ROOT


def test_the_small_install_has_the_version_the_files_and_the_pins_of_the_full_one():
    full, small = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "predict"))
    for key in ("version", "requires-python", "scripts"):
        assert small["project"][key] == full["project"][key]
    assert small["tool"]["setuptools"]["package-data"] == full["tool"]["setuptools"]["package-data"]
    pins = {*full["project"]["dependencies"], *full["project"]["optional-dependencies"]["serve"]}
    assert set(small["project"]["dependencies"]) < pins
