"""An encoder with a vector for each label, as a transformers model."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel

from gen.copying.model import without_pooler
from gen.models.label_vectors import LabelVectors

FORMAT_VERSION = 1


class LabelVectorConfig(PreTrainedConfig):
    """The encoder's config, and the labels in the order of their vectors."""

    model_type = "gen-label-vectors"
    sub_configs = {"encoder": AutoConfig}  # noqa: RUF012  # as the base class declares it
    has_no_defaults_at_init = True

    def __init__(
        self,
        encoder: PreTrainedConfig | dict[str, Any],
        labels: Iterable[str] = (),
        max_position_embeddings: int = 512,
        format_version: int = FORMAT_VERSION,
        **settings: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"the model has format {format_version}, from a later release. Upgrade gen.")
        self.encoder: Any = AutoConfig.for_model(**encoder) if isinstance(encoder, dict) else encoder
        self.labels = list(labels)
        self.max_position_embeddings = max_position_embeddings
        self.format_version = format_version
        super().__init__(**settings)


class LabelHead(nn.Module):
    """The label vectors and the mean embedding."""

    def __init__(self, vectors: Tensor, mean: Tensor) -> None:
        super().__init__()
        self.vectors = nn.Parameter(vectors)
        # It is a parameter and not a buffer, so that every process of a training gets the main one's.
        self.mean = nn.Parameter(mean, requires_grad=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        """Return (texts, labels): the cosines, in fp32. bf16 would round them to about 0.004."""
        with torch.autocast(embeddings.device.type, enabled=False):
            return normalize(embeddings - self.mean) @ normalize(self.vectors).T


class LabelVectorModel(PreTrainedModel):
    """Embeds a text as the mean of its tokens' states. `forward` gives its cosine with each label's vector."""

    config: LabelVectorConfig
    _supports_sdpa = True

    def __init__(self, config: LabelVectorConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.encoder: Any = without_pooler(encoder or AutoModel.from_config(config.encoder))
        width = config.encoder.hidden_size
        self.head = LabelHead(torch.zeros(len(config.labels), width), torch.zeros(width))
        self.post_init()  # type: ignore[no-untyped-call]

    def get_input_embeddings(self) -> Any:
        return self.encoder.get_input_embeddings()

    def embed(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Return (texts, width)."""
        states: Tensor = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        is_token = attention_mask[..., None].float()
        return (states.float() * is_token).sum(dim=1) / is_token.sum(dim=1)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **_: Any) -> Tensor:
        cosines: Tensor = self.head(self.embed(input_ids, attention_mask))
        return cosines

    def label_vectors(self) -> LabelVectors:
        """Return a copy of the head's weights."""
        vectors, mean = (weight.detach().cpu().numpy().copy() for weight in (self.head.vectors, self.head.mean))
        return LabelVectors(self.config.labels, vectors, mean)

    def set_label_vectors(self, given: LabelVectors) -> None:
        """Replace the labels and the head. Call this before an optimiser is made."""
        vectors, mean = (torch.tensor(array, dtype=torch.float32, device=self.device) for array in given[1:])
        self.config.labels = list(given.labels)
        self.head = LabelHead(vectors, mean)


AutoConfig.register(LabelVectorConfig.model_type, LabelVectorConfig)
AutoModel.register(LabelVectorConfig, LabelVectorModel)
