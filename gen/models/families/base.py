"""What every model family provides. The defaults are those of a model with a pretrained encoder and decoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from gen.config.choices import Choice
from gen.config.schema import Config, HeadKind
from gen.models.layers import freezable_layers, has_plain_layers
from gen.types import HeadExample, TargetExample
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.running import decoders, start_token
from templates.text.chat import ChatFormat
from templates.text.tokens import Frame, frames_of

_SAMPLED_EXAMPLES = 64  # or this many tokens, whichever comes first:
_SAMPLED_TOKENS = 3000
_BASE_WIDTH = 768
_WEIGHTS_PER_LAYER = 12  # times the square of the width


class Architecture(NamedTuple):
    """The sizes of a checkpoint, which are known without loading its weights."""

    model_type: str
    width: int
    layers: int  # of the stack that reads the input
    freezable_layers: int
    positions: int | None  # None if they are relative and have no limit
    has_new_decoder: bool  # so the model cannot predict until it is trained
    weights: int = 0  # their number, if the family has models that may not fit in memory
    has_plain_layers: bool = False  # so the top ones can be dropped, and the output of frozen ones be cached
    own_head: HeadKind | None = None  # the head that it comes with
    is_tuned: bool = False  # for some task, so its top layers hold much of what it knows


class Framing(NamedTuple):
    """The special tokens with which a model reads its input and starts its output."""

    frames: tuple[Frame, Frame]  # around a source, and around a target
    start: int
    ends: list[int]
    bos: int | None
    pad: int | None
    pair_separator: list[int] | None = None  # between two texts, if the model is not told in words
    first_place: int | None = None  # the id that stands for the first source position, if the model can point
    chat: ChatFormat | None = None  # if the model reads its input and writes its output as one conversation
    head: HeadKind | None = None  # with one, the model scores all outputs in one pass and writes nothing


class TrainingSources(NamedTuple):
    """What a family may want to know about the training examples before the first step."""

    ids: Sequence[list[int]]
    mean_length: float
    written_tokens: Callable[[], Iterable[int]]  # that the model must write even if its source lacks them

    def sample(self, seed: int) -> list[list[int]]:
        """Return enough random sources to take the mean and the deviation of an encoder's states from."""
        enough = min(_SAMPLED_EXAMPLES, ceil(_SAMPLED_TOKENS / self.mean_length), len(self.ids))
        return Random(seed).sample(self.ids, enough)


class Family(ABC):
    """One way of building a model: how it is loaded, given its input, trained, scored and saved."""

    description: str  # for messages, such as "an encoder"
    has_pretrained_decoder = True  # so it follows instructions, and knows the words of labels
    writes_with_embeddings = True  # so an added character must train its embedding to be written
    learns_from_examples = False  # in its prompt, with no training
    supports_lora = True
    converts_to_ctranslate2 = True
    can_propose_spans = False  # with a head on its encoder, for the decoder to score
    has_head = False  # so it scores all outputs in one pass, and writes nothing

    # Loading and saving

    @abstractmethod
    def accepts(self, model_config: PreTrainedConfig) -> bool:
        """Return whether a checkpoint, or a run that was trained from one, is of this family."""

    def can_train(self, model_config: PreTrainedConfig, config: Config) -> bool:
        """Return whether a training with this config makes a model of this family out of the checkpoint."""
        return self.accepts(model_config)

    @abstractmethod
    def auto_class(self, model_config: PreTrainedConfig) -> Any:
        """Return the class whose `from_pretrained` loads the checkpoint."""

    def assembled(
        self, checkpoint: PreTrainedModel, tokenizer: Any, config: Config, dropout: float | None
    ) -> PreTrainedModel:
        """Return the whole model for a loaded checkpoint, with any parts that the checkpoint lacks."""
        return checkpoint

    def save(self, model: PreTrainedModel, folder: Path) -> None:
        """Write the model so that `auto_class` can load it again."""
        model.save_pretrained(folder)

    # Input, loss and scoring

    def framing(self, model: Any, tokenizer: Any) -> Framing:
        """Return the special tokens around the model's input and output."""
        frames = frames_of(tokenizer)
        # A prediction starts as a training target does, which for mBART is with a language code.
        start = start_token(model, frames[1].around([]))
        inherited = model.generation_config
        ends = sorted(set(np.ravel(inherited.eos_token_id).tolist()))
        return Framing(frames, start, ends, inherited.bos_token_id, inherited.pad_token_id)

    @abstractmethod
    def example_separator(self, tokenizer: Any) -> str | None:
        """Return the text that should stand before each retrieved example."""

    @abstractmethod
    def target_loss(self, model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float) -> Tensor:
        """Return the summed cross-entropy of the targets' tokens. `padding` is the id that pads a source."""

    def training_loss(self, model: Any, padding: int, smoothing: float) -> Callable[[Sequence[TargetExample]], Tensor]:
        """Return `target_loss` for all the steps of one training, in the form that is fastest there."""
        return lambda examples: self.target_loss(model, examples, padding, smoothing)

    def head_loss(self, model: Any, examples: Sequence[HeadExample], noise: float) -> Tensor:
        """Return the summed loss of a model with a head. `noise` is the assumed fraction of wrong targets."""
        raise NotImplementedError

    def prefix_decoders(
        self, model: Any, sources: Sequence[Sequence[int]]
    ) -> Iterator[tuple[list[int], PrefixDecoder]]:
        """Yield groups of the sources: their indexes, and a decoder that scores what may follow any prefix."""
        return decoders(model, sources, tree=True)

    # Layers

    def input_stack(self, model: Any) -> nn.Module:
        """Return the module that reads the input. Its lowest layers can be frozen, and its states recomputed."""
        stack: nn.Module = model.get_encoder()
        return stack

    def output_stack(self, model: Any) -> nn.Module:
        """Return the module that `training.decoder_learning_rate` is for."""
        stack: nn.Module = model.get_decoder()
        return stack

    def own_rates(self, model: Any, config: Config) -> dict[nn.Module, float]:
        """Return the modules that have a learning rate of their own, each with that rate."""
        rate = config.training.decoder_learning_rate
        return {self.output_stack(model): rate} if rate else {}

    def pretrained_parts(self, model: Any) -> list[nn.Module]:
        """Return the modules that hold nearly all of the arithmetic, and that may be quantised."""
        return [model.get_encoder(), model.get_decoder()]

    def prepare_for_training(self, model: Any, sources: TrainingSources, config: Config) -> None:  # noqa: B027
        """Adapt the model to the training examples before the first step."""

    # What the recipe asks

    def architecture(self, model_config: PreTrainedConfig) -> Architecture:
        """Return the sizes of a checkpoint."""
        encoder = getattr(model_config, "encoder", model_config)
        return Architecture(
            model_type=model_config.model_type,
            width=getattr(encoder, "hidden_size", 0),
            layers=getattr(encoder, "num_hidden_layers", 0),
            freezable_layers=freezable_layers(model_config),
            positions=getattr(model_config, "max_position_embeddings", None),
            has_new_decoder=False,
            has_plain_layers=has_plain_layers(model_config),
        )

    def can_predict_untrained(self, config: Config, architecture: Architecture) -> bool:
        """Return whether the checkpoint gives useful predictions for the config's task with no training."""
        return not architecture.has_new_decoder

    def useful_epochs(self, config: Config) -> float | None:
        """Return the number of epochs after which more training does not help, if that is soon."""
        return None

    def weights_per_token(self, architecture: Architecture) -> float:
        """Return about how many weights each source token passes through, as a measure of a step's cost."""
        return _WEIGHTS_PER_LAYER * architecture.layers * architecture.width**2

    def layers_to_freeze(self, layers: int, fraction: float) -> int:
        """Return how many of the input stack's layers to freeze, if the time calls for this fraction of a model."""
        return round(layers * fraction)

    def learning_rate(self, architecture: Architecture) -> float:
        """Return the learning rate for a short training. Wider models need lower rates."""
        return 1e-4 * min(_BASE_WIDTH / max(architecture.width, 1), 1) ** 3

    def training_choices(self, architecture: Architecture) -> Iterable[Choice]:
        """Return the training settings that this family needs."""
        return ()

    def decoding_choices(self) -> Iterable[Choice]:
        """Return the settings that this family needs to generate text."""
        return ()
