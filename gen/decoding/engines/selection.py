"""Which engine and precision a model gets."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from transformers import PreTrainedTokenizerBase

from gen.config.schema import Decoding
from gen.copying import CopyingModel
from gen.decoding.engines.base import Engine
from gen.decoding.engines.plain import PlainEngine, ShortlistEngine
from gen.decoding.settings import OWN_KEYS
from gen.errors import GenError
from gen.models.devices import Precision, is_worth_speeding_up, prediction_precision
from gen.utils.console import log
from gen.utils.extras import install_command, is_installed, require

_CONVERTIBLE = ("t5", "mt5", "bart", "mbart")
# With any other key, CTranslate2 lacks the setting or means something else by it.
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
# The others name tokens, or depend on the size of the vocabulary.
_SAME_WITH_SHORTLIST = {*_SAME_IN_BOTH, "min_length", "repetition_penalty"} - {"do_sample", "suppress_tokens"}


class EngineChoice(NamedTuple):
    engine: Engine
    name: str
    precision: Precision
    remark: str = ""


def choose(
    model: Any, tokenizer: PreTrainedTokenizerBase, decoding: Decoding, weights_digest: Callable[[], str] | None
) -> EngineChoice:
    """The fastest engine that makes the same search. Weights with no digest are in training, and not converted."""
    plain = EngineChoice(PlainEngine(model, tokenizer), "transformers", prediction_precision(decoding, model))
    is_asked_for = decoding.engine == "ctranslate2" or decoding.precision == "int8"
    is_faster = decoding.engine == "auto" and model.device.type == "cpu" and is_worth_speeding_up(model)
    if is_asked_for:
        require("ctranslate2", "decoding.engine=ctranslate2 or decoding.precision=int8")
    elif decoding.engine == "auto" and _can_shortlist(model, decoding):
        return plain._replace(engine=ShortlistEngine(model, tokenizer))
    if not (weights_digest and (is_asked_for or is_faster)):
        return plain
    if obstacle := next(_obstacles(model, decoding), None):
        if is_asked_for:
            raise GenError(f"CTranslate2 {obstacle}. Set decoding.engine=auto and decoding.precision=auto.")
        return plain._replace(remark=f" CTranslate2 {obstacle}." if is_installed("ctranslate2") else "")
    if not is_installed("ctranslate2"):
        return plain._replace(remark=f" For more speed, run `{install_command('ctranslate2')}`.")

    from gen.decoding.engines.conversion import Unconvertible, converted
    from gen.decoding.engines.translator import TranslatorEngine

    try:
        folder = converted(model, weights_digest())
    except Unconvertible as error:
        if is_asked_for:
            raise GenError(f"CTranslate2 cannot be used: {error}. Upgrade it, or set decoding.engine=auto.") from error
        log.warning(f"CTranslate2 is not used: {error}.")
        return plain
    precision: Precision = "fp32" if decoding.precision == "auto" else decoding.precision
    engine = TranslatorEngine(folder, tokenizer, model.generation_config, model.device, precision)
    return EngineChoice(engine, "CTranslate2", precision)


def _can_shortlist(model: Any, decoding: Decoding) -> bool:
    given = decoding.model_dump(exclude=OWN_KEYS, exclude_defaults=True).keys()
    suppresses = model.generation_config.suppress_tokens
    return isinstance(model, CopyingModel) and given <= _SAME_WITH_SHORTLIST and not suppresses


def _obstacles(model: Any, decoding: Decoding) -> Iterator[str]:
    settings = model.generation_config
    if model.config.model_type not in _CONVERTIBLE or not isinstance(settings.eos_token_id, int):
        yield f"does not run this {model.config.model_type} model"
    if model.device.type == "mps" or (model.device.type == "cpu" and decoding.precision == "bf16"):
        yield f"has no {decoding.precision} precision on {model.device.type}"
    has_beams = settings.num_beams > 1
    differs = {
        "do_sample": decoding.do_sample,
        "early_stopping": has_beams and settings.early_stopping == "never",
        "renormalize_logits": has_beams and not decoding.renormalize_logits,
        "length_penalty": has_beams and decoding.length_penalty is not None and decoding.length_penalty <= 0,
        "no_repeat_ngram_size": decoding.no_repeat_ngram_size == 1,  # transformers also bans the decoder's start
    }
    given = decoding.model_dump(exclude=OWN_KEYS, exclude_none=True) | {"early_stopping": settings.early_stopping}
    for key, value in given.items():
        if key not in _SAME_IN_BOTH or differs.get(key):
            yield f"would not search as transformers does with decoding.{key}={str(value).lower()}"
