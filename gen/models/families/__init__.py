"""Model families. A family holds all that depends on how a model is built, so that no other code has to ask."""

from transformers import PreTrainedConfig

from gen.errors import GenError
from gen.models.families.base import Architecture, Family, TrainingSources
from gen.models.families.encoder import Encoder
from gen.models.families.encoder_decoder import EncoderDecoder

__all__ = ["FAMILIES", "Architecture", "Family", "TrainingSources", "family_of"]

FAMILIES: list[Family] = [Encoder(), EncoderDecoder()]  # the first that accepts a model gets it


def family_of(model_config: PreTrainedConfig) -> Family:
    """Return the family of a checkpoint or of a loaded model, from its transformers config.

    Raises:
        GenError: if the model belongs to no family.
    """
    for family in FAMILIES:
        if family.accepts(model_config):
            return family
    kinds = " or ".join(family.description for family in reversed(FAMILIES))
    raise GenError(
        f"model {model_config.name_or_path} is a {model_config.model_type}, not {kinds}. "
        "Use a T5, a BART or an encoder such as FacebookAI/xlm-roberta-base."
    )
