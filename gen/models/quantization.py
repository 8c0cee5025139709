"""Linear layers in int8, on a CPU. Each token has its own scale, so no row depends on the others of its batch."""

import platform
from copy import deepcopy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from gen.models.families import family_of

_INPUT_STEPS, _ZERO = 127, 128
_WEIGHT_STEPS = 63  # without VNNI, two products are added in 16 bits, and a larger weight would overflow them
_TINY = 1e-12


def has_int8(device: str) -> bool:
    return (
        device == "cpu" and platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    )


def quantized(model: Any) -> Any:
    """A copy whose pretrained layers are in int8. It shares all other weights with the model."""
    twin = deepcopy(model, {id(each): each for each in chain(model.parameters(), model.buffers())})
    parts = family_of(twin.config).pretrained_parts(twin)
    for parent in [module for part in parts for module in part.modules()]:
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child is not twin.get_output_embeddings():
                setattr(parent, name, Int8Linear(child))
    return twin


class Int8Linear(nn.Module):
    weight = None  # T5 looks at its layers' weights

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, self._bias = linear.weight.detach(), None if linear.bias is None else linear.bias.detach()
        self._scales = weight.abs().amax(dim=1).clamp(min=_TINY) / _WEIGHT_STEPS
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)

    def forward(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, -2)
        scales = rows.abs().amax(dim=1, keepdim=True).float().clamp(min=_TINY) / _INPUT_STEPS
        steps = torch.addcmul(scales.new_tensor([_ZERO + 0.5]), rows, 1 / scales).to(torch.uint8)
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        found = (
            products.mul_(scales) if self._bias is None else torch.addcmul(self._bias, products, scales, out=products)
        )
        return found.view(*states.shape[:-1], -1)
