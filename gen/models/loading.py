"""Loads and saves models and tokenizers. A model is given as a hub name, a model folder or a run."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from threading import RLock
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils.logging import set_tqdm_hook

from gen.config.schema import Config
from gen.config.sources import is_run
from gen.errors import GenError
from gen.models.families import family_of
from gen.models.memory import LOADING_REMEDY, is_out_of_memory, within_memory
from gen.models.vocabulary import add_embeddings, with_characters
from gen.utils.extras import require
from retrieval.words import primary_language
from templates.text.tokens import with_byte_fallback

_DROPOUTS = (
    "dropout_rate",
    "dropout",
    "attention_dropout",
    "activation_dropout",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "attn_pdrop",
    "embd_pdrop",
    "resid_pdrop",
)
_ONE_LOAD_AT_A_TIME = RLock()
_LOST_WEIGHTS = re.compile(r"\|.*(MISSING|MISMATCH)")
_FEWEST_TOKENS = 10
_NLLB_CODE = re.compile("[a-z]{3}_[A-Z][a-z]{3}")


def read_model_config(name: str | Path, *, trust_remote_code: bool) -> PreTrainedConfig:
    """Return a model's transformers config, without any attention kernel that it names."""
    with _loading(name):
        # A config.json may otherwise name an attention kernel, which transformers would download and run.
        model_config: PreTrainedConfig = AutoConfig.from_pretrained(
            name, trust_remote_code=trust_remote_code, attn_implementation=None
        )
    model_config._attn_implementation = None  # transformers 5.17 takes it from the private key too
    return model_config


def load_model_config(name: str | Path, config: Config, dropout: float | None = None) -> PreTrainedConfig:
    """Return the transformers config of a supported model, with all its dropout rates set to `dropout` if given."""
    model_config = read_model_config(name, trust_remote_code=config.trust_remote_code)
    family_of(model_config)  # refuses a model of no family
    if dropout is not None:
        for part in (model_config, *(getattr(model_config, key) for key in model_config.sub_configs)):
            part.update({key: dropout for key in _DROPOUTS if hasattr(part, key)})
    return model_config


def load_tokenizer(name: str | Path, config: Config) -> PreTrainedTokenizerBase:
    """Load a tokenizer, with its language codes, its byte fallback and the config's added characters."""
    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=config.trust_remote_code)
    # Without its files, transformers makes a tokenizer that knows the special tokens and nothing else.
    if len(tokenizer) - len(tokenizer.all_special_tokens) < _FEWEST_TOKENS:
        raise GenError(f"model {name} has no tokenizer files. Copy the whole folder again, with tokenizer.json.")
    set_language_codes(tokenizer, config)
    extended: PreTrainedTokenizerBase = with_characters(with_byte_fallback(tokenizer), config)
    return extended


def load_model(
    name: str | Path,
    tokenizer: PreTrainedTokenizerBase,
    config: Config,
    dropout: float | None = None,
    device: str = "cpu",
) -> PreTrainedModel:
    """Load a model. Its weights are in fp32, whatever the checkpoint holds, because small updates vanish in bf16.

    Weights that are never updated can be in bf16, which `training.bf16_weights` asks for.
    """
    model_config = load_model_config(name, config, dropout)
    family = family_of(model_config, config if str(name) == config.model else None)
    model: PreTrainedModel
    with _loading(name), building_model():
        model, report = family.auto_class(model_config).from_pretrained(
            name,
            config=model_config,
            dtype=torch.bfloat16 if config.training.bf16_weights else torch.float32,
            trust_remote_code=config.trust_remote_code,
            use_safetensors=is_run(name) or None,
            output_loading_info=True,
        )
    if is_run(name) and (missing := sorted(report["missing_keys"])):
        raise GenError(f"{name} is damaged: it has no weights for {missing[0]}. Copy the whole run again.")
    if str(name) == config.model:
        add_embeddings(model, tokenizer, config.tokenizer.added_characters or "")
    with building_model():
        model = family.assembled(model, tokenizer, config, dropout)
    with within_memory(LOADING_REMEDY):
        torch.nn.Module.to(model, device)
    return model


def in_fp32(model: Any) -> Any:
    """Return the model if its weights are in fp32, and otherwise a copy whose weights are."""
    if model.dtype == torch.float32:
        return model
    with within_memory(LOADING_REMEDY):
        return deepcopy(model).float()


def sharing_weights(model: Any) -> Any:
    """Return a copy of a model's modules and settings, which shares its weights."""
    return deepcopy(model, {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())})


def save_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """Write a model and its tokenizer into a folder. Any failure to write is raised as `OSError`."""
    try:
        with quiet_transformers():
            family_of(model.config).save(model, folder)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # safetensors and tokenizers have no OSError for a full disk
        raise OSError(str(error)) from error
    # safetensors makes files that only their owner can read, which would break a run that is shared or served.
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", weights)


@contextmanager
def building_model() -> Iterator[None]:
    """Let one thread at a time build a model.

    While it loads a model, transformers turns off the tying and the initialisation of weights for the whole process.
    A model that another thread builds meanwhile would lose its output layer.
    """
    with _ONE_LOAD_AT_A_TIME, quiet_transformers():
        yield


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the warnings that no user can act on, and the progress bars for weights. Downloads keep their bars."""
    earlier = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    handlers = list(logging.getLogger("transformers").handlers)
    for handler in handlers:
        handler.addFilter(_is_useful)
    try:
        yield
    finally:
        set_tqdm_hook(earlier)
        for handler in handlers:
            handler.removeFilter(_is_useful)


def _is_useful(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if "LOAD REPORT" in message:  # an encoder's head and pooler are not used
        return any(_LOST_WEIGHTS.search(line) and "pooler" not in line for line in message.splitlines())
    return "tied weights mapping" not in message


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    """Turn any failure to load the model `name` into a `GenError` with a remedy."""
    try:
        yield
    except Exception as error:  # a damaged file gives anything from KeyError to the tokenizer's bare Exception
        if is_out_of_memory(error):
            raise GenError(f"the model {name} does not fit in memory. {LOADING_REMEDY}") from error
        if isinstance(error, ImportError) and "unidic_lite" in str(error):
            require("unidic_lite", f"the tokenizer of {name}")
        reason = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            raise GenError(
                f"model {name} needs code of its own. If you trust that, add trust_remote_code=true."
            ) from error
        if is_run(name):
            raise GenError(f"{name} is damaged ({reason}). Copy the whole run again, or train a new one.") from error
        raise GenError(
            f"cannot load the model {name}. {_missing_folder(Path(name))}Give a hub name that this machine can "
            f"download, a model folder or a finished run. transformers says: {reason}"
        ) from error


def _missing_folder(path: Path) -> str:
    """Return a sentence for a name that looks like a mistyped folder, and an empty text for any other."""
    with suppress(OSError):
        if len(path.parts) > 1 and path.parent.is_dir() and not path.exists():
            folders = [sibling.name for sibling in path.parent.iterdir() if sibling.is_dir()]
            close = get_close_matches(path.name, folders, n=1)
            hint = f" Did you mean {path.parent / close[0]}?" if close else ""
            return f"There is no such folder, and no hub model of that name was found.{hint} "
    return ""


def set_language_codes(tokenizer: Any, config: Config) -> None:
    """Tell mBART, M2M100 or NLLB its two languages, by the codes that it has for them."""
    extra = map(str, getattr(tokenizer, "extra_special_tokens", None) or ())
    known = list(getattr(tokenizer, "lang_code_to_id", None) or filter(_NLLB_CODE.fullmatch, extra))
    if not known:
        return
    for side, language in (("src_lang", config.language), ("tgt_lang", config.written_language)):
        if not (code := _language_code(language, known)):
            raise GenError(
                f"{config.model} has no code for the language {language}. Name the nearest of "
                f"{', '.join(sorted(map(_language_name, known)))}, or use a model such as FacebookAI/xlm-roberta-base."
            )
        setattr(tokenizer, side, code)
        tokenizer.init_kwargs[side] = code  # which is what gets saved


def _language_name(code: str) -> str:
    return code if _NLLB_CODE.fullmatch(code) else primary_language(code)


def _language_code(language: str, known: Sequence[str]) -> str | None:
    """Return the tokenizer's code for a language, or None if it has none.

    >>> [_language_code(code, ["arb_Latn", "arb_Arab", "zho_Hans", "zho_Hant"]) for code in ("ar", "zh-TW", "de")]
    ['arb_Arab', 'zho_Hant', None]
    """
    if language in known:
        return language
    if not any(map(_NLLB_CODE.fullmatch, known)):
        return {primary_language(code): code for code in known}.get(primary_language(language))
    from langcodes import Language

    def key(code: str) -> tuple[str | None, str | None]:
        full = Language.get(code).prefer_macrolanguage().maximize()
        return full.language, {"Kore": "Hang"}.get(full.script or "", full.script)

    with suppress(ValueError):
        return next((code for code in known if key(code) == key(language)), None)
    return None
