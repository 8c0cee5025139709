"""Models and tokenizers from a hub name, a model folder or a run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    TokenizersBackend,
)
from transformers.utils.logging import set_tqdm_hook

from gen.errors import GenError

_DROPOUTS = ("dropout_rate", "dropout", "attention_dropout", "activation_dropout")
_FEWEST_TOKENS = 10


def load_model_config(name: str | Path, dropout: float | None = None) -> PreTrainedConfig:
    with _loading(name):
        model_config: PreTrainedConfig = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not model_config.is_encoder_decoder:
        raise GenError(f"model {name} is a {model_config.model_type}, not an encoder-decoder. Use a T5 or a BART.")
    if dropout is not None:
        model_config.update({key: dropout for key in _DROPOUTS if hasattr(model_config, key)})
    return model_config


def load_tokenizer(name: str | Path) -> TokenizersBackend:
    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not isinstance(tokenizer, TokenizersBackend):
        raise GenError(f"model {name} has a {type(tokenizer).__name__}, which gives no offsets. Use a T5 or a BART.")
    # Without its files, transformers makes a tokenizer that knows the special tokens and nothing else.
    if len(tokenizer) - len(tokenizer.all_special_tokens) < _FEWEST_TOKENS:
        raise GenError(f"model {name} has no tokenizer files. Copy the whole folder again, with tokenizer.json.")
    return tokenizer


def load_model(name: str | Path, dropout: float | None = None, device: str = "cpu") -> PreTrainedModel:
    """In fp32 whatever the checkpoint holds: small updates vanish in half-precision weights."""
    model_config = load_model_config(name, dropout)
    with _loading(name), without_transformers_bars():
        model: PreTrainedModel = AutoModelForSeq2SeqLM.from_pretrained(
            name, config=model_config, dtype=torch.float32, trust_remote_code=False
        )
    torch.nn.Module.to(model, device)
    return model


def save_model(model: PreTrainedModel, tokenizer: TokenizersBackend, folder: Path) -> None:
    with without_transformers_bars():
        model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # safetensors makes files that only their owner can read, which would break a run that is shared or served.
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", weights)


@contextmanager
def without_transformers_bars() -> Iterator[None]:
    """Its bars for reading and writing weights would break up ours. Downloads have their own, which stay."""
    earlier = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(earlier)


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise GenError(
            f"cannot load the model {name}. Give a hub name that this machine can download, a model folder or a "
            f"finished run. transformers says: {reason}"
        ) from error
