"""The family of encoders that score labels with a vector for each, and have no decoder."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.utils.hub import has_file

from gen.config.choices import Choice
from gen.config.schema import Config
from gen.copying.model import usable_positions
from gen.models.families.base import Architecture, Family, Framing
from gen.models.families.label_model import LabelVectorConfig, LabelVectorModel
from gen.models.label_vectors import MARGIN, SCALE
from gen.types import TargetExample
from templates.scoring.device import padded, to_device, unpadded
from templates.text.tokens import frames_of

_SMALL_WIDTH = 512


class LabelEncoder(Family):
    description = "an encoder"
    has_pretrained_decoder = False
    has_label_vectors = True
    writes_with_embeddings = False
    supports_lora = False
    converts_to_ctranslate2 = False
    most_epochs = 12

    def accepts(self, model_config: PreTrainedConfig) -> bool:
        return isinstance(model_config, LabelVectorConfig)

    def can_train(self, model_config: PreTrainedConfig, config: Config) -> bool:
        is_encoder = not model_config.is_encoder_decoder and type(model_config) in MODEL_FOR_MASKED_LM_MAPPING
        return config.wants_label_vectors and (is_encoder or self.accepts(model_config))

    def auto_class(self, model_config: PreTrainedConfig) -> Any:
        return AutoModel

    def assembled(
        self, checkpoint: PreTrainedModel, tokenizer: Any, config: Config, dropout: float | None
    ) -> PreTrainedModel:
        if isinstance(checkpoint, LabelVectorModel):
            return checkpoint
        model_config = LabelVectorConfig(
            checkpoint.config,
            max_position_embeddings=usable_positions(checkpoint),
            # Left out, this would be unset in the encoder too, which then ignores its attention mask.
            attn_implementation=checkpoint.config._attn_implementation,
        )
        return LabelVectorModel(model_config, checkpoint)

    def framing(self, model: Any, tokenizer: Any) -> Framing:
        last = tokenizer("")["input_ids"][-1]
        return Framing(frames_of(tokenizer), last, [last], None, tokenizer.pad_token_id, has_label_vectors=True)

    def example_separator(self, tokenizer: Any) -> None:
        """Retrieved rows vote for their labels, and are not part of the input."""

    def target_loss(self, model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float) -> Tensor:
        """Each example's target is the index of its label."""
        sources = [example.source for example in examples]
        gold = to_device([example.target[0] for example in examples], model.device)
        cosines = model(to_device(padded(sources, padding), model.device), to_device(unpadded(sources), model.device))
        logits = SCALE * (cosines - MARGIN * one_hot(gold, cosines.shape[1]))
        return cross_entropy(logits, gold, reduction="sum", label_smoothing=smoothing)

    def input_stack(self, model: Any) -> nn.Module:
        stack: nn.Module = model.encoder
        return stack

    def output_stack(self, model: Any) -> nn.Module:
        head: nn.Module = model.head
        return head

    def pretrained_parts(self, model: Any) -> list[nn.Module]:
        return [model.encoder]

    def architecture(self, model_config: PreTrainedConfig) -> Architecture:
        return super().architecture(model_config)._replace(has_new_decoder=not self.accepts(model_config))

    def can_predict_untrained(self, name: str, architecture: Architecture) -> bool:
        """A sentence encoder can, since it embeds a text near the words of its label. It has `modules.json`."""
        return not architecture.has_new_decoder or bool(has_file(name, "modules.json"))

    def learning_rate(self, architecture: Architecture) -> float:
        return 1e-4 if architecture.width < _SMALL_WIDTH else 4e-5

    def training_choices(self, architecture: Architecture) -> Iterator[Choice]:
        why = "The embeddings are most of an encoder's weights, and the rows use few of them."
        yield Choice("training.freeze_embeddings", True, why)
        yield Choice("training.decoder_learning_rate", 1e-3, "The label vectors need a higher rate than the encoder.")
        yield Choice("training.dropout", 0, "The label vectors are fitted to states without dropout.")
