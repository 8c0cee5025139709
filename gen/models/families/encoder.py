"""The family of BERT, RoBERTa and other encoders, which get the copying decoder of `gen.copying`."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoModel,
    AutoModelForSeq2SeqLM,
    PreTrainedConfig,
    PreTrainedModel,
)

from gen.config.choices import Choice
from gen.config.schema import Config
from gen.copying import CopyingConfig, CopyingModel
from gen.models.families.base import Architecture, Family, Framing, TrainingSources
from gen.models.families.losses import summed_cross_entropy, whole_logits
from gen.models.heads import HeadConfig, HeadModel
from gen.models.layers import keep_lowest_layers
from gen.types import TargetExample
from templates.scoring.scorer import target_log_probs


class Encoder(Family):
    description = "an encoder"
    has_pretrained_decoder = False
    writes_with_embeddings = False
    supports_lora = False
    converts_to_ctranslate2 = False

    def accepts(self, model_config: PreTrainedConfig) -> bool:
        if _has_decoder(model_config):
            return True
        return not model_config.is_encoder_decoder and type(model_config) in MODEL_FOR_MASKED_LM_MAPPING

    def can_train(self, model_config: PreTrainedConfig, config: Config) -> bool:
        return self.accepts(model_config) or isinstance(model_config, HeadConfig)

    def auto_class(self, model_config: PreTrainedConfig) -> Any:
        return AutoModelForSeq2SeqLM if _has_decoder(model_config) else AutoModel

    def assembled(
        self, checkpoint: PreTrainedModel, tokenizer: Any, config: Config, dropout: float | None
    ) -> PreTrainedModel:
        if _has_decoder(checkpoint.config):
            return checkpoint
        encoder = checkpoint.encoder if isinstance(checkpoint, HeadModel) else checkpoint
        if config.training.keep_layers:
            keep_lowest_layers(encoder, config.training.keep_layers)
        settings: dict[str, Any] = {} if dropout is None else {"dropout": dropout}
        settings["standardises"] = bool(config.training.standardise_encoder)
        return CopyingModel.from_encoder(encoder, tokenizer, reads_pairs=config.reads_pairs, **settings)

    def framing(self, model: Any, tokenizer: Any) -> Framing:
        separator = [model.config.eos_token_id] if model.config.reads_pairs else None
        return super().framing(model, tokenizer)._replace(pair_separator=separator, first_place=model.first_place)

    def example_separator(self, tokenizer: Any) -> str | None:
        separator: str | None = tokenizer.sep_token
        return separator

    def target_loss(self, model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float) -> Tensor:
        if not smoothing:
            return self._tree_loss(model, examples)
        loss = summed_cross_entropy(model, examples, padding, smoothing, whole_logits)
        # A second target names a position, which is not among the logits.
        if others := [example._replace(target=[]) for example in examples if example.other]:
            loss = loss + self._tree_loss(model, others)
        return loss

    def pretrained_parts(self, model: Any) -> list[nn.Module]:
        return [model.encoder]

    def prepare_for_training(self, model: Any, sources: TrainingSources, config: Config) -> None:
        model.extend_vocabulary(sources.written_tokens())
        if config.training.standardise_encoder:
            model.fit_standardisation(sources.sample(config.seed))

    def architecture(self, model_config: PreTrainedConfig) -> Architecture:
        return super().architecture(model_config)._replace(has_new_decoder=not _has_decoder(model_config))

    def training_choices(self, architecture: Architecture) -> Iterator[Choice]:
        why = "The embeddings are most of an encoder's weights, and the rows use few of them."
        yield Choice("training.freeze_embeddings", True, why)
        why = "The copying decoder is not pretrained, so it needs a higher rate than the encoder."
        yield Choice("training.decoder_learning_rate", 6e-4, why)
        if architecture.has_new_decoder:
            why = "An encoder's raw states can be too similar for a new decoder to tell apart."
            yield Choice("training.standardise_encoder", True, why)

    def decoding_choices(self) -> Iterator[Choice]:
        yield Choice("decoding.length_penalty", 1.5, "Without it, the copying decoder's texts are a quarter too short.")

    def _tree_loss(self, model: Any, examples: Sequence[TargetExample]) -> Tensor:
        """Return the same loss without logits for the whole vocabulary, which may have 250,000 tokens."""
        log_probs = []
        for group, decoder in self.prefix_decoders(model, [example.source for example in examples]):
            targets = (
                (source, target)
                for source, index in enumerate(group)
                for target in (examples[index].target, examples[index].other)
                if target
            )
            log_probs.append(target_log_probs(model, decoder, targets))
        return -torch.cat(log_probs).sum()


def _has_decoder(model_config: PreTrainedConfig) -> bool:
    return isinstance(model_config, CopyingConfig)
