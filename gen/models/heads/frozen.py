"""Runs an encoder's frozen layers once for each input, and keeps their output for later epochs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from gen.models.layers import layer_stack


class FrozenLayers:
    """Gives the same states as the encoder itself. Its embeddings and lowest `count` layers must be frozen.

    Args:
        encoder: an encoder for which `has_plain_layers` is true.
        count: how many layers are frozen.
        most_bytes: the size of the cache. Inputs that come after it is full are computed each time.
        in_bf16: whether to run the layers on a copy in bf16. Autocast would convert their weights at every step.

    Attributes:
        keeps_training_rows: whether inputs that are trained on are cached. That is of no use in a single epoch.
    """

    def __init__(self, encoder: Any, count: int, most_bytes: float, in_bf16: bool = False) -> None:
        self.keeps_training_rows = True
        self._encoder = encoder
        self._stack = layer_stack(encoder)
        for name, part in self._stack.named_children():
            if name != "layer":  # MPNet has a bias for relative positions, which the frozen layers use too
                part.requires_grad_(False)
        self._lower = self._stack.layer[:count]
        self._upper = self._stack.layer[count:]
        self._in_bf16 = in_bf16
        if in_bf16:
            self._lower = deepcopy(self._lower)
            for module in self._lower.modules():
                if isinstance(module, nn.Linear):
                    module.bfloat16()
        self._free_bytes = most_bytes
        self._cache: dict[bytes, Tensor] = {}

    def encode(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the encoder's last states for a batch that is padded on the right."""
        lower_states = pad_sequence(self._lower_states(inputs), batch_first=True)
        with self._encoder.embeddings.register_forward_hook(lambda *_: lower_states), self._only(self._upper):
            states: Tensor = self._encoder(**inputs).last_hidden_state
        return states

    def _lower_states(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        """Return the output of the frozen layers for each row, without padding."""
        lengths = inputs["attention_mask"].sum(dim=1).tolist()
        tokens = torch.stack(list(inputs.values()), dim=2).int().cpu().numpy()
        keys = [row[:length].tobytes() for row, length in zip(tokens, lengths, strict=True)]
        found = {key: self._cache[key] for key in keys if key in self._cache}
        if missing := [row for row, key in enumerate(keys) if key not in found]:
            longest = max(lengths[row] for row in missing)
            states = self._run_lower({name: values[missing, :longest] for name, values in inputs.items()})
            for row, row_states in zip(missing, states, strict=True):
                found[keys[row]] = row_states[: lengths[row]]
                self._keep(keys[row], found[keys[row]])
        return [found[key] for key in keys]

    def _run_lower(self, inputs: Mapping[str, Tensor]) -> Tensor:
        self._encoder.embeddings.eval()  # a cached state must not hold one draw of dropout
        self._lower.eval()
        autocast = torch.autocast(inputs["input_ids"].device.type, torch.bfloat16, enabled=self._in_bf16)
        with torch.no_grad(), autocast, self._only(self._lower):
            states: Tensor = self._encoder(**inputs).last_hidden_state
        return states

    def _keep(self, key: bytes, states: Tensor) -> None:
        is_wanted = self.keeps_training_rows or not torch.is_grad_enabled()
        if is_wanted and states.nbytes <= self._free_bytes:
            self._cache[key] = states.clone()
            self._free_bytes -= states.nbytes

    @contextmanager
    def _only(self, layers: nn.ModuleList) -> Iterator[None]:
        """Let the encoder run only these layers."""
        whole = self._stack.layer
        self._stack.layer = layers
        try:
            yield
        finally:
            self._stack.layer = whole
