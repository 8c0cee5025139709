"""Which device and precision to use."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, Literal

import numpy as np
import torch

from gen.config.schema import Decoding, Training
from gen.errors import GenError

Precision = Literal["fp32", "bf16", "fp16", "int8"]
T5_FAMILY = frozenset({"t5", "mt5", "umt5", "longt5"})
_NARROWEST_WORTH_IT = 256  # below this width, a model spends its time in Python and not on arithmetic


def pick_device(setting: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if setting == "auto":
        return next(device for device, is_there in available.items() if is_there)
    if not available[setting]:
        raise GenError(f"device is {setting}, but torch finds none on this machine. Set device=auto.")
    return setting


def training_precision(training: Training, device: str, model_type: str) -> Precision:
    # The Trainer takes this from `accelerate launch` wherever it is given no precision of its own.
    is_launched_so = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower() == "fp16" and not training.bf16
    if training.fp16 or is_launched_so:
        setting = "training.fp16" if training.fp16 else "mixed_precision: fp16 in accelerate's config"
        if model_type in T5_FAMILY:
            raise GenError(f"{setting}: T5 overflows in fp16 and its loss turns NaN. Remove the setting.")
        if device != "cuda":
            raise GenError(f"{setting} needs a CUDA GPU. Remove the setting.")
        return "fp16"
    return "bf16" if (has_bf16(device) if training.bf16 is None else training.bf16) else "fp32"


def prediction_precision(decoding: Decoding, model: Any) -> Precision:
    """The precision of predictions under transformers. The weights stay in fp32, and bf16 is for products."""
    if decoding.precision in ("fp32", "bf16"):
        return decoding.precision
    return "bf16" if has_bf16(model.device.type) and is_worth_speeding_up(model) else "fp32"


def is_worth_speeding_up(model: Any) -> bool:
    return bool(model.get_input_embeddings().embedding_dim >= _NARROWEST_WORTH_IT)


def is_out_of_memory(error: Exception) -> bool:
    """Whether a device's memory ran out. MPS and CTranslate2 say so in a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "out of memory" in str(error)
    )


@contextmanager
def within_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise GenError(f"the device ran out of memory. {remedy}") from error


class _WithoutCudnnAttention:
    """Turns cuDNN's attention off while any thread is inside.

    torch prefers it on recent GPUs, but it makes a plan for each new shape, and our batches seldom share one.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._was_enabled = Lock(), 0, False

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
                torch.backends.cuda.enable_cudnn_sdp(False)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            torch.backends.cuda.enable_cudnn_sdp(self._was_enabled and not self._users)


without_cudnn_attention = _WithoutCudnnAttention()


@contextmanager
def own_random_state() -> Iterator[None]:
    """Puts the caller's global random generators back afterwards, since training seeds them all."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.accelerator.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def has_bf16(device: str) -> bool:
    """Whether the hardware has bf16. Emulated, it is slower than fp32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
