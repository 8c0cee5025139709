"""Says for each engine when it is the fastest, what it cannot run, and how it is built. Nothing here imports it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from gen.config.schema import Config, Decoding
from gen.decoding.engines.base import Engine, Unconvertible
from gen.decoding.engines.converted import converted
from gen.decoding.engines.converters import CONVERTERS
from gen.decoding.settings import OWN_KEYS
from gen.errors import GenError
from gen.models.backbone import Backbone, Precision
from gen.utils.console import log
from templates.text.model_types import T5_AND_BART_TYPES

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
_COPYING = "gen-copying"


class EngineRequest(NamedTuple):
    """What an engine is wanted for."""

    backbone: Backbone
    config: Config
    settings: Mapping[str, Any]  # of the search, as the keys of transformers' GenerationConfig
    allows_int8: bool = False  # because the dev score held, or the user says so

    @property
    def wants_int8(self) -> bool:
        if export := self.backbone.export:
            return export.precision == "int8"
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

    def write(self, backbone: Backbone, folder: Path, precision: Precision) -> None:
        """Write the model in the engine's own format, if it has one. It may raise `Unconvertible`."""
        raise NotImplementedError


class Transformers(EngineKind):
    key = "transformers"
    module = "transformers"
    name = "transformers"

    def build(self, request: EngineRequest) -> tuple[Engine, Precision]:
        from gen.decoding.engines.plain import GraphEngine, PlainEngine, ShortlistEngine
        from gen.decoding.engines.prompted import PromptedEngine
        from gen.models.devices import float_precision
        from gen.models.loading import in_fp32

        backbone = request.backbone
        decoding = request.config.decoding
        if decoding.precision == "int8" and backbone.saved and backbone.device != "cpu":
            raise GenError("decoding.precision=int8 needs a CPU, or CTranslate2. Set decoding.precision=auto.")
        # If CTranslate2 can run the model, the int8 that was tested on dev was that engine's.
        was_tested = decoding.precision == "int8" or not _suits_ctranslate2(request)
        in_int8 = _with_int8_encoder(request) if backbone.saved and request.wants_int8 and was_tested else None
        needs_fp32 = in_int8 is not None or (bool(backbone.saved) and decoding.precision == "fp32")
        model = in_int8 or (in_fp32(backbone.model) if needs_fp32 else backbone.model)
        precision = float_precision(decoding, backbone)
        if request.config.training.bf16_weights and not needs_fp32:
            precision = "bf16"
        kind = PromptedEngine if backbone.traits.chat else PlainEngine
        if decoding.engine == "auto" and _can_shortlist(model, decoding):
            kind = ShortlistEngine
        elif decoding.engine == "auto" and backbone.saved and _can_replay_search(model, decoding):
            kind = GraphEngine
        return kind(model, backbone.tokenizer, precision, decoding.length_penalty), "int8" if in_int8 else precision


class CTranslate2(EngineKind):
    key = "ctranslate2"
    module = "ctranslate2"
    name = "CTranslate2"

    def is_faster(self, request: EngineRequest) -> bool:
        backbone = request.backbone
        if backbone.export:
            return self.key in backbone.export.engines
        if request.config.decoding.precision == "int8":  # nothing else has int8 for a decoder
            return _is_convertible(request)
        is_large_on_cpu = backbone.device == "cpu" and backbone.traits.is_worth_speeding_up
        if request.config.training.bf16_weights:  # it would keep them in fp32, for which there may be no room
            is_large_on_cpu = False
        return is_large_on_cpu and _suits_ctranslate2(request)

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
        from gen.decoding.engines.translator import TranslatorEngine

        backbone = request.backbone
        details = [backbone.traits.ends, version("ctranslate2")]
        folder = _converted(self, request, details, "fp32")
        precision: Precision = "fp32"
        if request.wants_int8:
            precision = "int8"
        elif request.config.decoding.precision == "bf16":
            precision = "bf16"
        return TranslatorEngine(folder, backbone, request.settings, precision), precision

    def write(self, backbone: Backbone, folder: Path, precision: Precision) -> None:
        from gen.decoding.engines.conversion import convert

        assert backbone.saved
        convert(backbone.model, folder, backbone.saved.folder, in_int8=precision == "int8")


class OnnxRuntime(EngineKind):
    key = "onnxruntime"
    module = "onnxruntime"
    name = "ONNX Runtime"

    def is_faster(self, request: EngineRequest) -> bool:
        backbone = request.backbone
        config = request.config
        is_encoder = bool(backbone.traits.head) or (backbone.traits.model_type == _COPYING and config.generates)
        is_large = backbone.traits.is_worth_speeding_up and not config.training.bf16_weights
        is_wanted = request.wants_int8 or (is_large and config.decoding.precision != "bf16")
        return is_encoder and backbone.device == "cpu" and is_wanted

    def obstacles(self, request: EngineRequest) -> Iterator[str]:
        traits = request.backbone.traits
        config = request.config
        if traits.model_type == _COPYING and not config.generates:
            yield f"runs the copying decoder only for free text, and not for the task {config.task}"
        elif not (traits.head or traits.model_type in (_COPYING, *T5_AND_BART_TYPES)):
            yield f"does not run this {traits.model_type} model"
        if request.backbone.device != "cpu":
            yield "is used only on a CPU"
        if config.decoding.precision == "bf16":
            yield "has no bf16 precision"
        given = _changed_settings(config.decoding) if config.generates else {}
        for key, value in given.items():
            if key not in _SAME_IN_BOTH or key == "do_sample":
                yield f"does not search with decoding.{key}={str(value).lower()}"

    def build(self, request: EngineRequest) -> tuple[Engine, Precision]:
        from gen.decoding.engines.onnx.decoders import OnnxGenerator
        from gen.decoding.engines.onnx.heads import OnnxHeadEngine
        from gen.decoding.engines.onnx.scoring import OnnxScorer

        backbone = request.backbone
        precision: Precision = "int8" if request.wants_int8 else "fp32"
        folder = _converted(self, request, precision, precision)
        if backbone.traits.head:
            return OnnxHeadEngine(folder, backbone, request.settings), precision
        kind = OnnxGenerator if backbone.traits.model_type == _COPYING else OnnxScorer
        return kind(folder, backbone, request.settings, request.config.decoding.length_penalty), precision

    def write(self, backbone: Backbone, folder: Path, precision: Precision) -> None:
        from gen.decoding.engines.onnx.conversion import convert

        convert(backbone.model, folder, precision)


def _converted(kind: EngineKind, request: EngineRequest, details: Any, precision: Precision) -> Path:
    """Return the folder of the model in an engine's format."""

    def write(folder: Path) -> None:
        log.info(f"Converting the model for {kind.name}, once.")
        kind.write(request.backbone, folder, precision)

    return converted(request.backbone, request.config, kind.key, details, write)


def _with_int8_encoder(request: EngineRequest) -> Any:
    """Return the torch model with an encoder that ONNX Runtime runs in int8, or None if there can be none."""
    from gen.decoding.engines.onnx.conversion import convert
    from gen.decoding.engines.onnx.int8_encoder import with_int8_encoder
    from gen.models.loading import in_fp32

    backbone = request.backbone

    def write(folder: Path) -> None:
        if backbone.traits.head or backbone.traits.chat:
            raise Unconvertible(f"transformers has no int8 for this model and the task {request.config.task}")
        log.info("Converting the encoder for ONNX Runtime, once.")
        convert(backbone.model, folder, "int8", only_encoder=True)

    try:
        folder = converted(backbone, request.config, OnnxRuntime.key, "int8 encoder", write)
    except Unconvertible as error:
        if request.config.decoding.precision == "int8":
            log.warning(f"int8 is not used: {error}.")
        return None
    return with_int8_encoder(in_fp32(backbone.model), folder)


def _is_convertible(request: EngineRequest) -> bool:
    traits = request.backbone.traits
    can_end = len(traits.ends) == 1 or traits.chat is not None
    return request.config.generates and traits.model_type in CONVERTERS and can_end


def _suits_ctranslate2(request: EngineRequest) -> bool:
    """Return whether it may be faster. It is not for a decoder-only model: it batches only prompts of equal length."""
    return _is_convertible(request) and not request.backbone.traits.chat


def _changed_settings(decoding: Decoding) -> dict[str, Any]:
    """Return the search settings that differ from their defaults."""
    return decoding.model_dump(exclude=OWN_KEYS, exclude_defaults=True)


def _can_shortlist(model: Any, decoding: Decoding) -> bool:
    from gen.copying import CopyingModel

    given = _changed_settings(decoding).keys()
    suppresses = model.generation_config.suppress_tokens
    return isinstance(model, CopyingModel) and given <= _SAME_WITH_SHORTLIST and not suppresses


def _can_replay_search(model: Any, decoding: Decoding) -> bool:
    from templates.scoring.families import reads_trees

    given = _changed_settings(decoding).keys()
    return model.device.type == "cuda" and reads_trees(model) and given <= _SAME_IN_BOTH and not decoding.do_sample
