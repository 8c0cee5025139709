"""Keeps the converted forms of a run in the cache, so that its next job needs neither torch nor transformers."""

import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gen.config.schema import Config
from gen.decoding.engines.native import cuda_device_count
from gen.errors import GenError
from gen.io.files import file_digests
from gen.models.backbone import Backbone, Saved
from gen.models.described import DescribedBackbone, describe
from gen.models.stored_tokenizer import can_store
from gen.utils.cache import cached, find_cached
from gen.utils.extras import is_installed

_DESCRIPTION = "description"  # apart from the weights, since those are large and depend on less
_TOKENIZER_FILES = (
    "token*.json",
    "*tokens*.json",
    "generation_config.json",
    "*.model",
    "vocab.*",
    "merges.txt",
    "*.jinja",
)


def converted(backbone: Backbone, config: Config, form: str, details: Any, write: Callable[[Path], None]) -> Path:
    """Return the folder of a model in an engine's format. It is written only if the cache lacks it.

    Args:
        backbone: The model of a run or of an export.
        config: Its settings.
        form: The format, which is also the name of its folder in an export.
        details: All that the files depend on, beside the weights.
        write: Writes the files into an empty folder.
    """
    saved = backbone.saved
    assert saved
    if backbone.export:
        return saved.folder / form
    folder = cached(form, [saved.weights_digest(), details], write).folder
    is_described = isinstance(backbone, DescribedBackbone)
    if not is_described and backbone.device == "cpu" and can_store(backbone.tokenizer) and not config.trust_remote_code:
        cached(_DESCRIPTION, _description_key(saved, config), lambda into: describe(backbone, into))
    return folder


def cached_backbone(saved: Saved, config: Config, load: Callable[[], Backbone]) -> Backbone | None:
    """Return a run's model from its description in the cache, if that is there. `load` loads the torch model."""
    folder = find_cached(_DESCRIPTION, _description_key(saved, config))
    if not folder:
        return None
    digest = saved.weights_digest()

    def load_the_same() -> Backbone:
        if not (saved.folder / "config.json").is_file() or saved.weights_digest() != digest:
            raise GenError(f"{saved.folder} has changed since it was opened. Open it again.")
        return load()

    backbone = DescribedBackbone(folder, Saved(saved.folder, lambda: digest), load_the_same)
    if not backbone.traits.head:  # it will decode, and by then the cache may have dropped the file
        _ = backbone.codec.backend_tokenizer
    return backbone


def _description_key(saved: Saved, config: Config) -> list[Any]:
    files = sorted({path for pattern in _TOKENIZER_FILES for path in saved.folder.glob(pattern)})
    settings = config.model_dump(mode="json", include={"tokenizer", "language", "trust_remote_code"})
    tokenizer = [list(file_digests(files)), settings, config.written_language, version("transformers")]
    return [saved.weights_digest(), tokenizer, _device_key(config)]


def _device_key(config: Config) -> list[Any]:
    """Return all that decides whether torch would choose the CPU again."""
    torch_version = version("torch")
    visible = sorted(item for item in os.environ.items() if item[0].endswith("_VISIBLE_DEVICES"))
    may_use_gpu = config.device != "cpu" and not torch_version.endswith("+cpu")
    gpus = cuda_device_count() if may_use_gpu and is_installed("ctranslate2") else None
    return [config.device, torch_version, gpus, visible]
