"""Says for each engine when it is the fastest, what it cannot run, and how it is built. Nothing here imports it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gen.config.schema import Config, Decoding
from gen.decoding.engines.base import Engine
from gen.decoding.engines.converters import CONVERTERS
from gen.decoding.settings import OWN_KEYS
from gen.errors import GenError
from gen.models.backbone import Backbone, Precision

# CTranslate2 lacks any other key, or means something else by it.
_SAME_IN_BOTH = {
    "do_sample",
    "early_stopping",
    "forced_bos_token_id",
    "length_penalty",
    "max_length",
    "max_new_tokens",
    "min_new_tokens",
    "no_repeat_ngram_size",
    "num_beams",
    "renormalize_logits",
    "suppress_tokens",
    "use_cache",
}
# The other keys name tokens, or depend on the size of the vocabulary.
_SAME_WITH_SHORTLIST = {*_SAME_IN_BOTH, "min_length", "repetition_penalty"} - {"do_sample", "suppress_tokens"}


class EngineRequest(NamedTuple):
    """What an engine is wanted for."""

    backbone: Backbone
    config: Config
    settings: Mapping[str, Any]  # of the search, as the keys of transformers' GenerationConfig
    allows_int8: bool = False  # because the dev score held, or the user says so

    @property
    def wants_int8(self) -> bool:
        precision = self.config.decoding.precision
        return precision == "int8" or (precision == "auto" and self.allows_int8 and self.backbone.device == "cpu")


class EngineKind(ABC):
    """An engine before it is loaded."""

    key: str  # its value of `decoding.engine`
    module: str  # the library that it needs
    name: str  # for messages

    def is_faster(self, request: EngineRequest) -> bool:
        """Return whether `decoding.engine: auto` should try this engine before transformers."""
        return False

    def obstacles(self, request: EngineRequest) -> Iterator[str]:
        """Yield why it would not give transformers' results, as sentences that go on from its name."""
        return iter(())

    @abstractmethod
    def build(self, request: EngineRequest) -> tuple[Engine, Precision]:
        """Load the engine, and return it with its precision. It may raise `Unconvertible`."""


class Transformers(EngineKind):
    key = "transformers"
    module = "transformers"
    name = "transformers"

    def build(self, request: EngineRequest) -> tuple[Engine, Precision]:
        from gen.decoding.engines.plain import PlainEngine, ShortlistEngine
        from gen.decoding.engines.prompted import PromptedEngine
        from gen.models.devices import float_precision
        from gen.models.loading import in_fp32
        from gen.models.quantization import has_int8, quantized

        backbone = request.backbone
        decoding = request.config.decoding
        if decoding.precision == "int8" and backbone.saved and not has_int8(backbone.device):
            raise GenError("decoding.precision=int8 needs an x86 CPU, or CTranslate2. Set decoding.precision=auto.")
        # If CTranslate2 can run the model, the int8 that was tested on dev was that engine's.
        was_tested = decoding.precision == "int8" or not _suits_ctranslate2(request)
        is_int8 = bool(backbone.saved) and request.wants_int8 and was_tested and has_int8(backbone.device)
        needs_fp32 = is_int8 or (bool(backbone.saved) and decoding.precision == "fp32")
        model = in_fp32(backbone.model) if needs_fp32 else backbone.model
        model = quantized(model) if is_int8 else model
        precision = float_precision(decoding, backbone)
        if request.config.training.bf16_weights and not needs_fp32:
            precision = "bf16"
        kind = PromptedEngine if backbone.traits.chat else PlainEngine
        if decoding.engine == "auto" and _can_shortlist(model, decoding):
            kind = ShortlistEngine
        return kind(model, backbone.tokenizer, precision, decoding.length_penalty), "int8" if is_int8 else precision


class CTranslate2(EngineKind):
    key = "ctranslate2"
    module = "ctranslate2"
    name = "CTranslate2"

    def is_faster(self, request: EngineRequest) -> bool:
        backbone = request.backbone
        is_large_on_cpu = backbone.device == "cpu" and backbone.traits.is_worth_speeding_up
        if request.config.training.bf16_weights:  # it would keep them in fp32, for which there may be no room
            is_large_on_cpu = False
        return (request.config.decoding.precision == "int8" or is_large_on_cpu) and _suits_ctranslate2(request)

    def obstacles(self, request: EngineRequest) -> Iterator[str]:
        decoding = request.config.decoding
        device = request.backbone.device
        early_stopping = request.settings["early_stopping"]
        if not _is_convertible(request):
            yield f"does not run this {request.backbone.traits.model_type} model"
        if device == "mps" or (device == "cpu" and decoding.precision == "bf16"):
            yield f"has no {decoding.precision} precision on {device}"
        has_beams = request.settings["num_beams"] > 1
        differs = {
            "do_sample": decoding.do_sample,
            "early_stopping": has_beams and early_stopping == "never",
            "renormalize_logits": has_beams and not decoding.renormalize_logits,
            "length_penalty": has_beams and decoding.length_penalty is not None and decoding.length_penalty <= 0,
            "no_repeat_ngram_size": decoding.no_repeat_ngram_size == 1,  # transformers also bans the decoder's start
        }
        given = decoding.model_dump(exclude=OWN_KEYS, exclude_none=True) | {"early_stopping": early_stopping}
        for key, value in given.items():
            if key not in _SAME_IN_BOTH or differs.get(key):
                yield f"would not search as transformers does with decoding.{key}={str(value).lower()}"

    def build(self, request: EngineRequest) -> tuple[Engine, Precision]:
        from gen.decoding.engines.export import converted
        from gen.decoding.engines.translator import TranslatorEngine

        folder = converted(request.backbone, request.config)
        precision: Precision = "fp32"
        if request.wants_int8:
            precision = "int8"
        elif request.config.decoding.precision == "bf16":
            precision = "bf16"
        return TranslatorEngine(folder, request.backbone, request.settings, precision), precision


def _is_convertible(request: EngineRequest) -> bool:
    traits = request.backbone.traits
    can_end = len(traits.ends) == 1 or traits.chat is not None
    return request.config.generates and traits.model_type in CONVERTERS and can_end


def _suits_ctranslate2(request: EngineRequest) -> bool:
    """Return whether it may be faster. It is not for a decoder-only model: it batches only prompts of equal length."""
    return _is_convertible(request) and not request.backbone.traits.chat


def _can_shortlist(model: Any, decoding: Decoding) -> bool:
    from gen.copying import CopyingModel

    given = decoding.model_dump(exclude=OWN_KEYS, exclude_defaults=True).keys()
    suppresses = model.generation_config.suppress_tokens
    return isinstance(model, CopyingModel) and given <= _SAME_WITH_SHORTLIST and not suppresses
