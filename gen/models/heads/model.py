"""An encoder with a head, as a transformers model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

from gen.copying.model import without_pooler
from gen.models.heads.answers import AnswerHead
from gen.models.heads.base import Head, HeadBatch, mean_state
from gen.models.heads.config import HeadConfig
from gen.models.heads.fields import FieldHead
from gen.models.heads.frozen import FrozenLayers
from gen.models.heads.labels import LabelHead
from gen.models.heads.pairs import PairHead
from gen.models.heads.spans import SpanHead
from gen.models.label_vectors import LabelVectors
from gen.types import HeadInput

_HEADS: dict[str, Callable[[HeadConfig], Head]] = {
    "labels": LabelHead,
    "spans": SpanHead,
    "fields": FieldHead,
    "answer": AnswerHead,
    "pair": PairHead,
}


class HeadModel(PreTrainedModel):
    """Scores all outputs of a task in one pass of an encoder. Each head says what `forward` returns.

    Attributes:
        frozen: runs the frozen layers and caches their output. It is set only during a training.
    """

    config: HeadConfig
    _supports_sdpa = True

    def __init__(self, config: HeadConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.encoder: Any = without_pooler(encoder or AutoModel.from_config(config.encoder))
        self.post_init()  # type: ignore[no-untyped-call]
        self.head: Any = _HEADS[config.kind](config)  # after `post_init`, which would make its weights random
        self.frozen: FrozenLayers | None = None

    def get_input_embeddings(self) -> Any:
        return self.encoder.get_input_embeddings()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        token_type_ids: Tensor | None = None,
        spans: Tensor | None = None,
        **_: Any,
    ) -> Tensor:
        batch = HeadBatch(input_ids, attention_mask, token_type_ids, spans)
        states = self.states(batch)
        with _in_fp32(states):
            scores: Tensor = self.head(states, batch)
        return scores

    def batch(self, inputs: Sequence[HeadInput]) -> HeadBatch:
        """Return inputs as tensors on the model's device."""
        return HeadBatch.of(inputs, self.config.encoder.pad_token_id or 0, self.device)

    def states(self, batch: HeadBatch) -> Tensor:
        """Return (rows, tokens, width): the encoder's last states, in fp32."""
        inputs = {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask}
        if batch.token_type_ids is not None and getattr(self.config.encoder, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = batch.token_type_ids
        states: Tensor = self.frozen.encode(inputs) if self.frozen else self.encoder(**inputs).last_hidden_state
        return states.float()

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the head's summed loss on a batch's states. `Head.loss` explains the arguments."""
        with _in_fp32(states):
            loss: Tensor = self.head.loss(states, batch, targets, noise)
        return loss

    def embed(self, batch: HeadBatch) -> Tensor:
        """Return (rows, width): the mean of each text's states."""
        return mean_state(self.states(batch), batch.attention_mask)

    def label_vectors(self) -> LabelVectors:
        """Return a copy of the weights of a `labels` head."""
        vectors, mean = (weight.detach().cpu().numpy().copy() for weight in (self.head.vectors, self.head.mean))
        return LabelVectors(self.config.labels, vectors, mean)

    def set_label_vectors(self, given: LabelVectors) -> None:
        """Replace the labels and the weights of a `labels` head. Call this before an optimiser is made."""
        self.head.vectors = nn.Parameter(self._tensor(given.vectors))
        self.head.mean.data = self._tensor(given.mean)
        self.head.set_biases(None if given.biases is None else self._tensor(given.biases))
        self.config.multi_label = given.biases is not None
        self.config.labels = list(given.labels)

    def set_span_labels(self, labels: Sequence[str], word_embeddings: np.ndarray, nested: bool) -> None:
        """Replace the labels of a `spans` head. Call this before an optimiser is made."""
        self.head.relabel(self.config.labels, labels, self._tensor(word_embeddings))
        self.config.is_fitted &= set(labels) <= set(self.config.labels) and nested == self.config.nested
        self.config.nested = self.head.nested = nested
        self.config.labels = list(labels)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)


def _in_fp32(states: Tensor) -> torch.autocast:
    """Return the context in which a head runs. bf16 would round a cosine to about 0.004."""
    return torch.autocast(states.device.type, enabled=False)


AutoConfig.register(HeadConfig.model_type, HeadConfig)
AutoModel.register(HeadConfig, HeadModel)
