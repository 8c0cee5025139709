"""Leaving the lower part of the encoder as it is, so that no gradient has to pass through it."""

from torch import nn

from gen.errors import GenError


def freeze_lowest_layers(encoder: nn.Module, count: int) -> None:
    """With all that lies below them: the embeddings of words and positions, and their norm."""
    layers = next((module for module in encoder.modules() if isinstance(module, nn.ModuleList)), nn.ModuleList())
    if count > len(layers):
        raise GenError(f"training.freeze_layers is {count}, but the encoder has {len(layers)} layers. Lower it.")
    for name, weight in encoder.named_parameters():
        if "embed" in name:
            weight.requires_grad_(False)
    for module in layers[:count].requires_grad_(False).modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # it is slow on a CPU, and these layers cannot overfit
