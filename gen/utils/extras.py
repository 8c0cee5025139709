"""Libraries that only some users need."""

from importlib.util import find_spec

from gen.errors import GenError

# Messages name the library and not our extra: that would need the path or URL that gen was installed from.
_PACKAGES = {
    "ctranslate2": "ctranslate2>=4.9",
    "elasticsearch": "elasticsearch>=8.15,<10",
    "opensearchpy": "opensearch-py>=2.8,<4",
    "unidic_lite": "unidic-lite>=1.0.8",
    "peft": "peft>=0.18",
}


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def install_command(module: str) -> str:
    return f"pip install '{_PACKAGES[module]}'"


def require(module: str, wanted_by: str) -> None:
    if not is_installed(module):
        raise GenError(f"{wanted_by} needs {module}. Run `{install_command(module)}`.")
