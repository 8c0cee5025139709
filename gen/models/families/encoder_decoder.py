"""The family of T5, BART, mBART and other models that bring their own decoder."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from transformers import AutoModelForSeq2SeqLM, PreTrainedConfig, PreTrainedModel

from gen.config.schema import Config
from gen.models.families.base import Architecture, Family, TrainingSources
from gen.models.families.graphed_loss import GraphedLoss, can_replay
from gen.models.families.losses import summed_cross_entropy, unpadded_logits
from gen.models.heads import proposer
from gen.types import TargetExample

T5_TYPES = frozenset({"t5", "mt5", "umt5", "longt5"})
_T5_SMALL_WIDTH = 512
_WITH_DECODER = 1.5  # times the encoder's cost, since targets are shorter than sources


class EncoderDecoder(Family):
    description = "an encoder-decoder"
    can_propose_spans = True

    def accepts(self, model_config: PreTrainedConfig) -> bool:
        return bool(model_config.is_encoder_decoder)

    def auto_class(self, model_config: PreTrainedConfig) -> Any:
        return AutoModelForSeq2SeqLM

    def assembled(
        self, checkpoint: PreTrainedModel, tokenizer: Any, config: Config, dropout: float | None
    ) -> PreTrainedModel:
        proposer.load_proposer(checkpoint)
        if checkpoint.name_or_path == config.model:  # a training starts from it
            proposer.set_proposer(checkpoint, *config.proposed_spans)
        return checkpoint

    def example_separator(self, tokenizer: Any) -> str:
        return " | "

    def target_loss(self, model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float) -> Tensor:
        return summed_cross_entropy(model, examples, padding, smoothing, unpadded_logits)

    def training_loss(self, model: Any, padding: int, smoothing: float) -> Callable[[Sequence[TargetExample]], Tensor]:
        if can_replay(model):
            return GraphedLoss(model, padding, smoothing)
        return super().training_loss(model, padding, smoothing)

    def own_rates(self, model: Any, config: Config) -> dict[nn.Module, float]:
        rates = super().own_rates(model, config)
        if head := getattr(model, proposer.NAME, None):
            rates[head] = proposer.LEARNING_RATE
        return rates

    def prepare_for_training(self, model: Any, sources: TrainingSources, config: Config) -> None:
        proposer.fit_standardisation(model, sources.sample(config.seed))

    def weights_per_token(self, architecture: Architecture) -> float:
        return _WITH_DECODER * super().weights_per_token(architecture)

    def layers_to_freeze(self, layers: int, fraction: float) -> int:
        """Freeze half as many as in an encoder, since the decoder is always trained and less time is saved."""
        return round(layers * fraction / 2)

    def learning_rate(self, architecture: Architecture) -> float:
        """T5's weights are large, so it needs a higher rate than other models."""
        if architecture.model_type in T5_TYPES:
            return 1e-3 * min(_T5_SMALL_WIDTH / max(architecture.width, 1), 1) ** 2
        return super().learning_rate(architecture)
