"""A run as the cache keeps it for CTranslate2, so that the next job needs neither torch nor transformers."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel
from tokenizers import Tokenizer

from gen.config.schema import Config
from gen.decoding.engines.native import cuda_device_count
from gen.errors import GenError
from gen.io.files import file_digests
from gen.models.backbone import Backbone, Saved, Traits
from gen.utils.cache import cached, find_cached

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_WEIGHTS, _REST = "ctranslate2", "export"  # apart, since the weights are large and depend on less
_TOKENIZER_FILES = (
    "token*.json",
    "*tokens*.json",
    "generation_config.json",
    "*.model",
    "vocab.*",
    "merges.txt",
    "*.jinja",
)


class _Description(BaseModel):
    traits: Traits
    unknown: int | None
    special: list[str]
    chat_template: str = ""


def converted(backbone: Backbone, config: Config) -> Path:
    """The folder of the converted weights. What else a job on the CPU needs is kept beside it."""
    if isinstance(backbone, Exported):
        return backbone.converted
    from gen.decoding.engines.conversion import convert

    assert backbone.saved
    write = partial(convert, backbone.model, saved_in=backbone.saved.folder)
    folder = cached(_WEIGHTS, _of_weights(backbone.saved, backbone.traits), write).folder
    if backbone.device == "cpu" and hasattr(backbone.tokenizer, "backend_tokenizer") and not config.trust_remote_code:
        cached(_REST, _of_the_rest(backbone.saved, config), lambda into: _describe(backbone, into))
    return folder


def exported(saved: Saved, config: Config, load: Callable[[], Backbone]) -> Exported | None:
    """The run from the cache, if it is there. `load` is for what CTranslate2 cannot do."""
    if not (rest := find_cached(_REST, _of_the_rest(saved, config))):
        return None
    description = _Description.model_validate_json((rest / "description.json").read_bytes())
    weights = find_cached(_WEIGHTS, _of_weights(saved, description.traits))
    return Exported(saved, weights, description.traits, _Codec(rest, description), load) if weights else None


def _of_weights(saved: Saved, traits: Traits) -> list[Any]:
    return [saved.weights_digest(), traits.ends, version("ctranslate2")]


def _of_the_rest(saved: Saved, config: Config) -> list[Any]:
    files = sorted({path for pattern in _TOKENIZER_FILES for path in saved.folder.glob(pattern)})
    settings = config.model_dump(mode="json", include={"tokenizer", "language", "trust_remote_code"})
    # All that decides whether torch would choose the CPU again.
    visible = sorted(each for each in os.environ.items() if each[0].endswith("_VISIBLE_DEVICES"))
    device = [config.device, version("torch"), cuda_device_count(), visible]
    tokenizer = [list(file_digests(files)), settings, config.written_language, version("transformers")]
    return [saved.weights_digest(), tokenizer, device]


def _describe(backbone: Backbone, folder: Path) -> None:
    tokenizer: Any = backbone.tokenizer
    description = _Description(
        traits=backbone.traits,
        unknown=tokenizer.unk_token_id,
        special=tokenizer.all_special_tokens,
        chat_template=str(tokenizer.chat_template or ""),
    )
    (folder / "description.json").write_text(description.model_dump_json(), encoding="utf-8")
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


class _Codec:
    """The part of transformers' tokenizer that prompts and hypotheses need."""

    def __init__(self, folder: Path, description: _Description) -> None:
        self.unk_token_id, self.all_special_tokens = description.unknown, description.special
        self.chat_template = description.chat_template
        self.backend_tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.backend_tokenizer.no_padding()
        self.backend_tokenizer.no_truncation()

    def convert_tokens_to_ids(self, token: str) -> int | None:
        return self.unk_token_id if (found := self.backend_tokenizer.token_to_id(token)) is None else int(found)

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        return list(self.backend_tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: list[int], *, skip_special_tokens: bool, **_: bool) -> str:
        return str(self.backend_tokenizer.decode(ids, skip_special_tokens=skip_special_tokens))


class Exported(Backbone):
    """Loads torch and the model only if something asks for them, such as a search within a limit."""

    def __init__(
        self, saved: Saved, weights: Path, traits: Traits, codec: _Codec, load: Callable[[], Backbone]
    ) -> None:
        self.saved, self.converted, self.traits, self.codec = saved, weights, traits, codec
        digest = saved.weights_digest()

        def load_the_same() -> Backbone:
            if not (saved.folder / "config.json").is_file() or saved.weights_digest() != digest:
                raise GenError(f"{saved.folder} has changed since it was opened. Open it again.")
            return load()

        self._load, self._lock = cache(load_the_same), Lock()
        self._own: Backbone | None = None

    @property
    def model(self) -> PreTrainedModel:
        return self._loaded().model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._loaded().tokenizer

    @property
    def device(self) -> str:
        return "cpu"

    def generate_with(self, settings: dict[str, Any]) -> None:
        self._settings, self._own = settings, None

    def twin(self) -> Self:
        return copy(self)

    def _loaded(self) -> Backbone:
        with self._lock:
            if not self._own:
                (own := self._load().twin()).generate_with(self._settings)
                self._own = own
            return self._own
