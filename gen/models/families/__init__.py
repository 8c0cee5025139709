"""Lists the model families. A family holds all that depends on how a model is built."""

from transformers import PreTrainedConfig

from gen.config.schema import Config
from gen.errors import GenError
from gen.models.families.base import Architecture, Family, TrainingSources
from gen.models.families.decoder_only import DecoderOnly
from gen.models.families.encoder import Encoder
from gen.models.families.encoder_decoder import EncoderDecoder
from gen.models.families.head_encoder import HeadEncoder

__all__ = ["FAMILIES", "Architecture", "Family", "TrainingSources", "family_of"]

# The first that accepts a model gets it.
FAMILIES: list[Family] = [DecoderOnly(), HeadEncoder(), Encoder(), EncoderDecoder()]


def family_of(model_config: PreTrainedConfig, to_train: Config | None = None) -> Family:
    """Return the family of a checkpoint or of a loaded model, from its transformers config.

    Args:
        model_config: the transformers config.
        to_train: the config of a training that starts from this checkpoint. An encoder's family depends on the task.

    Raises:
        GenError: if the model belongs to no family.
    """
    for family in FAMILIES:
        if family.can_train(model_config, to_train) if to_train else family.accepts(model_config):
            return family
    kinds = " or ".join(dict.fromkeys(family.description for family in reversed(FAMILIES)))
    raise GenError(
        f"model {model_config.name_or_path} is a {model_config.model_type}, not {kinds}. "
        "Use a T5, a BART or an encoder such as FacebookAI/xlm-roberta-base."
    )
