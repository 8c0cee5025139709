"""A span head on the encoder of T5 or BART, which proposes the spans whose templates the decoder then scores."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from gen.errors import GenError
from gen.models.heads.base import HeadBatch
from gen.models.heads.config import HeadConfig
from gen.models.heads.spans import SpanHead
from templates.scoring.device import to_device
from templates.scoring.running import predicting

NAME = "span_proposer"  # of the module in the model, and of its settings in the model's config
LEARNING_RATE = 2e-3  # it starts at zero, and must be of use after a hundred steps
_FORMAT_VERSION = 1


class Proposer(SpanHead):
    """Adapts a span head to the protocol `templates.ner.recognizer.SpanProposer`."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config)
        self.labels = config.labels

    def log_probs(self, states: Tensor, is_token: Tensor, spans: Tensor) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):
            return self.forward(states.float(), HeadBatch(is_token, is_token, spans=spans))

    def span_loss(self, states: Tensor, is_token: Tensor, spans: Tensor, targets: Tensor, unmarked: float) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):
            return self.loss(states.float(), HeadBatch(is_token, is_token, spans=spans), targets, unmarked)

    def standardised(self, states: Tensor) -> Tensor:
        """Standardise with fixed statistics, although LoRA marks every weight of this module as trainable."""
        return (states - self.mean.detach()) / self.deviation.detach()


def load_proposer(model: Any) -> None:
    """Give a model the proposer that was saved with it, if there is one. transformers leaves it out."""
    if not (settings := getattr(model.config, NAME, None)):
        return
    if settings["format_version"] > _FORMAT_VERSION:
        raise GenError(f"the model {model.name_or_path} is from a later release. Upgrade gen.")
    proposer = Proposer(HeadConfig(model.config, "spans", settings["labels"], nested=settings["nested"]))
    weights: dict[str, Tensor] = {}
    for path in Path(model.name_or_path).glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            names = filter(lambda name: name.startswith(f"{NAME}."), file.keys())
            weights |= {name.removeprefix(f"{NAME}."): file.get_tensor(name) for name in names}
    if weights.keys() != proposer.state_dict().keys():
        raise GenError(f"{model.name_or_path} is damaged: it has no weights for {NAME}. Copy the whole run again.")
    proposer.load_state_dict(weights)
    model.add_module(NAME, proposer.train(model.training))


def set_proposer(model: Any, labels: Sequence[str], nested: bool) -> None:
    """Give a model a proposer for these labels, or none if there are none. Labels that stay keep their weights."""
    earlier = getattr(model, NAME, None)
    if not labels:
        if earlier:
            delattr(model, NAME)
            delattr(model.config, NAME)
        return
    proposer = earlier or Proposer(HeadConfig(model.config, "spans"))
    proposer.relabel(proposer.labels, labels, torch.zeros(len(labels), model.config.hidden_size))
    proposer.labels = list(labels)
    proposer.nested = nested
    model.add_module(NAME, proposer.train(model.training))
    setattr(model.config, NAME, {"format_version": _FORMAT_VERSION, "labels": list(labels), "nested": nested})


def fit_standardisation(model: Any, sources: Iterable[list[int]]) -> None:
    """Give a new proposer the statistics of the encoder's states."""
    proposer = getattr(model, NAME, None)
    if proposer and not proposer.mean.any():
        with predicting(model):
            states = [model.get_encoder()(to_device([ids], model.device)).last_hidden_state[0] for ids in sources]
            proposer.fit_standardisation(torch.cat(states).float())
