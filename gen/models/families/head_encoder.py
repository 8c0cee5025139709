"""The family of encoders that score a task's outputs with a head, and have no decoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoModel,
    AutoModelForQuestionAnswering,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.utils.hub import has_file

from gen.config.choices import Choice
from gen.config.schema import Config, HeadKind
from gen.copying.model import usable_positions
from gen.models.families.base import Architecture, Family, Framing
from gen.models.heads import HeadConfig, HeadModel
from gen.models.layers import keep_lowest_layers
from gen.types import HeadExample, TargetExample
from templates.scoring.device import to_device
from templates.text.tokens import frames_of

# The endings of the classes in a checkpoint's `architectures`.
_ANSWER_CLASS = "ForQuestionAnswering"
_TUNED_CLASSES = (_ANSWER_CLASS, "ForSequenceClassification", "ForTokenClassification")
_USEFUL_EPOCHS: dict[HeadKind, float] = {"labels": 5, "spans": 5, "fields": 5, "answer": 3, "pair": 4}


class HeadEncoder(Family):
    description = "an encoder"
    has_pretrained_decoder = False
    has_head = True
    writes_with_embeddings = False
    supports_lora = False
    converts_to_ctranslate2 = False

    def accepts(self, model_config: PreTrainedConfig) -> bool:
        return isinstance(model_config, HeadConfig)

    def can_train(self, model_config: PreTrainedConfig, config: Config) -> bool:
        is_encoder = not model_config.is_encoder_decoder and type(model_config) in MODEL_FOR_MASKED_LM_MAPPING
        return bool(config.training.head and config.head_kind) and (is_encoder or self.accepts(model_config))

    def auto_class(self, model_config: PreTrainedConfig) -> Any:
        return AutoModelForQuestionAnswering if _has_class(model_config, _ANSWER_CLASS) else AutoModel

    def assembled(
        self, checkpoint: PreTrainedModel, tokenizer: Any, config: Config, dropout: float | None
    ) -> PreTrainedModel:
        kind = config.head_kind
        assert kind
        is_run = isinstance(checkpoint, HeadModel)
        encoder: Any = checkpoint.encoder if is_run else checkpoint.base_model
        if config.training.keep_layers:
            keep_lowest_layers(encoder, config.training.keep_layers)
        if is_run and checkpoint.config.kind == kind:
            checkpoint.config.encoder = encoder.config
            return checkpoint
        own_head = getattr(checkpoint, "qa_outputs", None) if kind == "answer" else None
        model_config = HeadConfig(
            encoder.config,
            kind,
            separator_id=_pair_separator(tokenizer)[0],
            is_fitted=own_head is not None,
            reads_matches=kind == "answer" and own_head is None,
            max_position_embeddings=usable_positions(encoder),
        )
        model = HeadModel(model_config, encoder)
        if own_head is not None:
            model.head.edges = own_head
        return model

    def framing(self, model: Any, tokenizer: Any) -> Framing:
        last = tokenizer("")["input_ids"][-1]
        framing = Framing(frames_of(tokenizer), last, [last], None, tokenizer.pad_token_id)
        return framing._replace(pair_separator=_pair_separator(tokenizer), head=model.config.kind)

    def example_separator(self, tokenizer: Any) -> None:
        """Return None, because retrieved rows get no separator of their own."""

    def target_loss(self, model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float) -> Tensor:
        raise NotImplementedError("an encoder with a head writes no text")

    def head_loss(self, model: Any, examples: Sequence[HeadExample], noise: float) -> Tensor:
        batch = model.batch([example.source for example in examples])
        loss: Tensor = model.loss(model.states(batch), batch, head_targets(examples, model), noise)
        return loss

    def input_stack(self, model: Any) -> nn.Module:
        stack: nn.Module = model.encoder
        return stack

    def output_stack(self, model: Any) -> nn.Module:
        head: nn.Module = model.head
        return head

    def pretrained_parts(self, model: Any) -> list[nn.Module]:
        return [model.encoder]

    def architecture(self, model_config: PreTrainedConfig) -> Architecture:
        own_head: HeadKind | None = "answer" if _has_class(model_config, _ANSWER_CLASS) else None
        if isinstance(model_config, HeadConfig):
            own_head = model_config.kind
        is_tuned = bool(own_head) or _has_class(model_config, *_TUNED_CLASSES)
        return super().architecture(model_config)._replace(own_head=own_head, is_tuned=is_tuned)

    def can_predict_untrained(self, config: Config, architecture: Architecture) -> bool:
        """Return whether the checkpoint can do the task without training, as it can if it has the task's head.

        A sentence encoder, which has `modules.json`, can classify: it embeds a text near the words of its label.
        """
        if architecture.own_head == config.head_kind:
            return True
        return config.head_kind == "labels" and bool(has_file(config.model, "modules.json"))

    def useful_epochs(self, config: Config) -> float | None:
        return config.head_kind and _USEFUL_EPOCHS[config.head_kind]

    def training_choices(self, architecture: Architecture) -> Iterator[Choice]:
        why = "The embeddings are most of an encoder's weights, and the rows use few of them."
        yield Choice("training.freeze_embeddings", True, why)
        yield Choice("training.dropout", 0, "The head is first fitted to states without dropout.")


def head_targets(examples: Sequence[HeadExample], model: Any) -> Tensor:
    """Return the targets of all examples, one after another."""
    return to_device(np.concatenate([example.target for example in examples]), model.device)


def _pair_separator(tokenizer: Any) -> list[int]:
    """Return the special tokens that the tokenizer puts between two texts."""
    encoded = tokenizer("a", "a", return_special_tokens_mask=True)
    is_special = encoded["special_tokens_mask"]
    start = is_special.index(1, is_special.index(0))
    return list(encoded["input_ids"][start : is_special.index(0, start)])


def _has_class(model_config: PreTrainedConfig, *endings: str) -> bool:
    return any(name.endswith(endings) for name in model_config.architectures or ())
