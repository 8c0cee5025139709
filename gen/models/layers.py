"""Counts an encoder's layers from its transformers config, without loading the model."""

from typing import Any


def freezable_layers(model_config: Any) -> int:
    """Return the number of encoder layers that can be frozen separately.

    Args:
        model_config: the transformers config of an encoder, an encoder-decoder or a copying model.

    Returns:
        The highest value that `training.freeze_layers` can have. It is 0 if the layers share their weights, as
        ALBERT's do, because freezing the lowest one would then freeze others too.

    >>> from types import SimpleNamespace
    >>> freezable_layers(SimpleNamespace(num_hidden_layers=12))
    12
    >>> freezable_layers(SimpleNamespace(num_hidden_layers=12, num_hidden_groups=1))
    0
    """
    if shares_layer_weights(model_config):
        return 0
    return _layer_count(_encoder_config(model_config))


def shares_layer_weights(model_config: Any) -> bool:
    """Return whether the encoder uses the same weights in several of its layers."""
    encoder = _encoder_config(model_config)
    layers = _layer_count(encoder)
    if getattr(encoder, "num_hidden_groups", layers) < layers:  # ALBERT
        return True
    return any(repeats > 1 for repeats in getattr(encoder, "block_repeats", None) or ())  # Funnel


def _encoder_config(model_config: Any) -> Any:
    return getattr(model_config, "encoder", None) or model_config


def _layer_count(encoder_config: Any) -> int:
    return int(getattr(encoder_config, "num_hidden_layers", None) or 0)
