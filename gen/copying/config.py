"""Defines the transformers config of a copying model."""

from collections.abc import Iterable
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

FORMAT_VERSION = 2


class CopyingConfig(PreTrainedConfig):
    """Holds the settings of a `CopyingModel`.

    Args:
        encoder: the encoder's config.
        width: the decoder's hidden size.
        layers: its number of layers.
        heads: its number of attention heads.
        dropout: its dropout.
        max_position_embeddings: the most tokens that the encoder reads.
        own_vocabulary: the tokens that the decoder can write without copying them.
        format_version: the version of this stored format.
        reads_pairs: whether the source is two texts, such as a question and a context.
        standardises: whether the encoder's states are standardised before the decoder reads them.
        reads_spans: whether the decoder reads the states of a span that it has pointed at.
    """

    model_type = "gen-copying"
    sub_configs = {"encoder": AutoConfig}  # noqa: RUF012  # as the base class declares it
    has_no_defaults_at_init = True

    def __init__(
        self,
        encoder: PreTrainedConfig | dict[str, Any],
        width: int = 384,
        layers: int = 2,
        heads: int = 6,
        dropout: float = 0.1,
        max_position_embeddings: int = 512,
        own_vocabulary: Iterable[int] = (),
        format_version: int = FORMAT_VERSION,
        reads_pairs: bool = False,
        standardises: bool = False,
        reads_spans: bool = False,
        **settings: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"the model has format {format_version}, from a later release. Upgrade gen.")
        self.encoder: Any = AutoConfig.for_model(**encoder) if isinstance(encoder, dict) else encoder
        self.width = width
        self.layers = layers
        self.heads = heads
        self.dropout = dropout
        self.max_position_embeddings = max_position_embeddings
        self.format_version = format_version
        self.own_vocabulary = sorted(own_vocabulary)
        self.reads_pairs = reads_pairs
        self.standardises = standardises
        self.reads_spans = reads_spans
        derived = {
            "is_encoder_decoder": True,
            "vocab_size": self.encoder.vocab_size,
            "num_hidden_layers": layers + 1,  # sizes the cache, whose last layer holds the matches
        }
        super().__init__(**settings | derived)
