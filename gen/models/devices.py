"""Chooses the device, the precision and the attention kernel."""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from gen.config.schema import Decoding, Training
from gen.errors import GenError
from gen.models.backbone import Backbone, Precision
from gen.models.cores import torch_within_quota
from gen.models.families.encoder_decoder import T5_TYPES


def pick_device(setting: str) -> str:
    """Return the device that the setting names. For `auto`, it is the first available of CUDA, MPS and the CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if setting == "auto":
        return next(device for device, is_available in available.items() if is_available)
    if not available[setting]:
        raise GenError(f"device is {setting}, but torch finds none on this machine. Set device=auto.")
    return setting


def training_precision(training: Training, device: str, model_type: str) -> Precision:
    """Return the precision of a training. Raise `GenError` if fp16 is asked for and cannot work."""
    # The Trainer takes this from `accelerate launch` wherever it is given no precision of its own.
    is_launched_in_fp16 = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower() == "fp16" and not training.bf16
    if training.fp16 or is_launched_in_fp16:
        setting = "training.fp16" if training.fp16 else "mixed_precision: fp16 in accelerate's config"
        if model_type in T5_TYPES:
            raise GenError(f"{setting}: T5 overflows in fp16 and its loss turns NaN. Remove the setting.")
        if device != "cuda":
            raise GenError(f"{setting} needs a CUDA GPU. Remove the setting.")
        return "fp16"
    return "bf16" if (has_bf16(device) if training.bf16 is None else training.bf16) else "fp32"


def float_precision(decoding: Decoding, backbone: Backbone) -> Precision:
    """Return the precision in which transformers predicts, apart from int8 layers. The weights stay in fp32."""
    if decoding.precision in ("fp32", "bf16"):
        return decoding.precision
    return "bf16" if has_bf16(backbone.device) and backbone.traits.is_worth_speeding_up else "fp32"


@contextmanager
def predicting_in(precision: Precision, device: str) -> Iterator[None]:
    """Set the precision, the attention kernel and the number of threads for predictions."""
    autocast = torch.autocast(device, torch.bfloat16, enabled=precision == "bf16")
    with autocast, without_cudnn_attention, torch_within_quota():
        yield


class _WithoutCudnnAttention:
    """Turns cuDNN's attention off while any thread is inside.

    torch prefers it on recent GPUs, but it makes a plan for each new shape, and our batches seldom share one.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._was_enabled = False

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
def training_attention(device: str, precision: Precision) -> Iterator[None]:
    """Set the attention kernel that trains fastest, and the number of threads.

    On a CPU in bf16 the kernel is two plain products: the fused one's backward pass takes two to four times as long.
    """
    with ExitStack() as stack:
        stack.enter_context(without_cudnn_attention)
        stack.enter_context(torch_within_quota())
        if (device, precision) == ("cpu", "bf16"):
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            flags = torch.backends.cuda  # they hold for every device
            stack.callback(flags.allow_fp16_bf16_reduction_math_sdp, flags.fp16_bf16_reduction_math_sdp_allowed())
            flags.allow_fp16_bf16_reduction_math_sdp(True)
        yield


@contextmanager
def own_random_state() -> Iterator[None]:
    """Restore the caller's global random generators after the block, because training seeds them all."""
    python = random.getstate()
    numpy = np.random.get_state()
    # Before torch 2.13, `fork_rng` takes the devices for CUDA's unless it is told their type.
    accelerator = torch.accelerator.current_accelerator()
    device_type = accelerator.type if accelerator else "cuda"
    try:
        with torch.random.fork_rng(range(torch.accelerator.device_count()), device_type=device_type):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def has_bf16(device: str) -> bool:
    """Return whether the hardware supports bf16. Emulated bf16 is slower than fp32, and does not count."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
