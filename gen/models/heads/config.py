"""The transformers config of an encoder with a head."""

from collections.abc import Iterable
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from gen.config.schema import HeadKind

FORMAT_VERSION = 1


class HeadConfig(PreTrainedConfig):
    """Holds the encoder's config, and says what its head scores.

    Args:
        encoder: the encoder's own config.
        kind: `labels` of a text, labelled `spans`, the `fields` of a record, the `answer` to a question, or whether
            a `pair` matches.
        labels: the labels, in the order of their scores.
        separator_id: the token that ends the first text of a pair.
        is_fitted: whether the head needs no first fit, because it has had one or came with the checkpoint.
        reads_matches: whether an answer head is told where the context repeats the question.
        nested: whether a span head was trained to find spans that overlap.
        multi_label: whether a head of labels was trained to give a text several labels, or none.
        max_position_embeddings: how many tokens the encoder can read.
    """

    model_type = "gen-encoder-head"
    sub_configs = {"encoder": AutoConfig}  # noqa: RUF012  # as the base class declares it
    has_no_defaults_at_init = True

    def __init__(
        self,
        encoder: PreTrainedConfig | dict[str, Any],
        kind: HeadKind = "labels",
        labels: Iterable[str] = (),
        separator_id: int = 0,
        is_fitted: bool = False,
        reads_matches: bool = False,
        nested: bool = False,
        multi_label: bool = False,
        max_position_embeddings: int = 512,
        format_version: int = FORMAT_VERSION,
        **settings: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"the model has format {format_version}, from a later release. Upgrade gen.")
        self.encoder: Any = AutoConfig.for_model(**encoder) if isinstance(encoder, dict) else encoder
        self.kind = kind
        self.labels = list(labels)
        self.separator_id = separator_id
        self.is_fitted = is_fitted
        self.reads_matches = reads_matches
        self.nested = nested
        self.multi_label = multi_label
        self.max_position_embeddings = max_position_embeddings
        self.format_version = format_version
        # Left out, this would be unset in the encoder too, which then ignores its attention mask.
        settings.setdefault("attn_implementation", self.encoder._attn_implementation)
        super().__init__(**settings)
