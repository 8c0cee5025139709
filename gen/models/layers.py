"""Counts an encoder's layers, and finds out whether they can be frozen or dropped."""

from typing import Any

# Encoders that run a list of equal layers on their embeddings, and do nothing else.
_PLAIN_STACKS = frozenset({"bert", "camembert", "distilbert", "mpnet", "roberta", "xlm-roberta"})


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


def has_plain_layers(model_config: Any) -> bool:
    """Return whether the encoder's top layers can be dropped, and its lowest ones be run apart from the others."""
    return _encoder_config(model_config).model_type in _PLAIN_STACKS


def layer_stack(encoder: Any) -> Any:
    """Return the module whose `layer` lists the layers of an encoder that has plain layers."""
    return encoder.transformer if encoder.config.model_type == "distilbert" else encoder.encoder


def keep_lowest_layers(encoder: Any, count: int) -> None:
    """Drop all but the lowest `count` layers of an encoder that has plain layers."""
    stack = layer_stack(encoder)
    stack.layer = stack.layer[:count]
    encoder.config.num_hidden_layers = len(stack.layer)


def _encoder_config(model_config: Any) -> Any:
    return getattr(model_config, "encoder", None) or model_config


def _layer_count(encoder_config: Any) -> int:
    return int(getattr(encoder_config, "num_hidden_layers", None) or 0)
