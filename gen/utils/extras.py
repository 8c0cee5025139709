"""Checks for optional libraries, and says how to install them."""

from importlib.util import find_spec

from gen.errors import GenError

# Messages name the library and not our extra: that would need the path or URL that gen was installed from.
_PACKAGES = {
    "ctranslate2": "ctranslate2>=4.9.1",
    "onnxruntime": "onnxruntime>=1.20",
    "pyarrow": "pyarrow>=17",
    "elasticsearch": "elasticsearch>=8.15,<10",
    "opensearchpy": "opensearch-py>=2.8,<4",
    "unidic_lite": "unidic-lite>=1.0.8",
    "peft": "peft>=0.18",
    "starlette": "starlette>=0.40",
    "uvicorn": "uvicorn>=0.32",
    "prometheus_client": "prometheus-client>=0.20",
}
FULL_INSTALL = "This install of gen only predicts. For the full one, run `pip install .` in a new environment."


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def install_command(*modules: str) -> str:
    return "pip install " + " ".join(f"'{_PACKAGES[module]}'" for module in modules)


def require(modules: str | tuple[str, ...], wanted_by: str) -> None:
    """Raise `GenError` with an install command if any of the modules is missing."""
    names = [modules] if isinstance(modules, str) else modules
    if missing := [name for name in names if not is_installed(name)]:
        raise GenError(f"{wanted_by} needs {', '.join(missing)}. Run `{install_command(*missing)}`.")


def is_small_install() -> bool:
    """Return whether only the libraries for prediction are installed."""
    return not (is_installed("torch") and is_installed("transformers"))


def require_training(wanted_by: str, other_way: str = "") -> None:
    """Refuse work that needs torch, if only the libraries for prediction are installed."""
    if is_small_install():
        raise GenError(f"{wanted_by} needs torch and transformers. {FULL_INSTALL} {other_way}".strip())
