"""Writes a model's weights in CTranslate2's format, and checks the result against the model."""

import sys
from contextlib import closing
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import torch

from gen.decoding.engines import native
from gen.decoding.engines.base import Unconvertible
from gen.decoding.engines.converters import CONVERTERS
from gen.decoding.engines.subprocess_calls import InChildProcess
from gen.decoding.engines.translator import as_tokens
from gen.models.cores import usable_cores
from gen.models.devices import predicting_in
from gen.models.loading import building_model, in_fp32, sharing_weights
from gen.models.memory import LOADING_REMEDY, within_memory

_PROBE = list(range(4, 20))
_TOLERANCE = 0.01  # of a token's log-probability
# CTranslate2 does not run the model on a source that has only its start and end tokens, and gives an empty
# hypothesis with no score. transformers does run it. So those two get a name that no token has.
_NO_TOKEN = "none"
_EPSILON_KEYS = ("rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon")


def convert(model: Any, folder: Path, saved_in: Path | None = None, *, in_int8: bool = False) -> None:
    """Write the converted model into `folder`, or raise `Unconvertible`.

    Args:
        model: one of the types in `CONVERTERS`.
        folder: an empty folder.
        saved_in: where the model is saved, if not where it was loaded from. On Windows a child process reads it there.
        in_int8: whether the weights are stored in int8. Otherwise CTranslate2 can make any precision of them.
    """
    model = in_fp32(model)
    _write_safely(model, folder, saved_in, None)
    _check(model, folder)
    if in_int8:  # after the check, which could not tell int8's rounding from a fault
        _write_safely(model, folder, saved_in, "int8")


def _write_safely(model: Any, folder: Path, saved_in: Path | None, quantization: str | None) -> None:
    """Write the model in a process that may import CTranslate2."""
    options = (model.generation_config.pad_token_id, folder, quantization)
    with within_memory(LOADING_REMEDY):
        if native.conflicts_with_torch():
            with closing(InChildProcess(_Converter)) as child:
                child.call("write", type(model), model.config, saved_in or model.name_or_path, *options)
        else:
            _write(model, *options)


class _Converter:
    """Converts in a child process, which has torch and so must not load CTranslate2's compiled library."""

    def __init__(self) -> None:
        # The converters are plain Python. It is the package's `__init__` that loads the library, so that is not run.
        package = find_spec("ctranslate2")
        assert package
        sys.modules["ctranslate2"] = module_from_spec(package)

    def write(self, model_class: Any, model_config: Any, saved_in: Path, *options: Any) -> None:
        with building_model():
            model = model_class.from_pretrained(saved_in, config=model_config, dtype=torch.float32)
        _write(model, *options)


def _write(model: Any, padding: int, folder: Path, quantization: str | None) -> None:
    try:
        from ctranslate2.converters import transformers as loaders

        loader = getattr(loaders, CONVERTERS[model.config.model_type])()
        with torch.no_grad():
            spec = loader.get_model_spec(_as_expected(model))
    except (AttributeError, ImportError, KeyError, NotImplementedError) as error:
        raise Unconvertible(f"this version of it cannot convert the model ({error!r})") from error
    vocabulary = as_tokens(range(model.get_output_embeddings().weight.shape[0]))
    if model.config.is_encoder_decoder:
        spec.register_source_vocabulary(vocabulary)
        spec.register_target_vocabulary(vocabulary)
        spec.config.decoder_start_token = None  # each call gives it, as mBART's depends on the language
    else:
        spec.register_vocabulary(vocabulary)
        epsilons = (getattr(model.config, key, None) for key in _EPSILON_KEYS)
        spec.config.layer_norm_epsilon = next(filter(None, epsilons), None)
    spec.config.unk_token = str(padding)
    spec.config.bos_token = _NO_TOKEN
    spec.config.eos_token = _NO_TOKEN
    spec.validate()
    spec.optimize(quantization=quantization)
    spec.save(str(folder))


def _as_expected(model: Any) -> Any:
    """Return a copy for the converter, which deletes the layers that it has read. The copy shares the weights."""
    twin = sharing_weights(model)
    # The converter reads these two keys, which only old BART checkpoints carry.
    twin.config.update({"normalize_before": model.config.model_type == "mbart", "normalize_embedding": True})
    return twin


def _check(model: Any, folder: Path) -> None:
    """Compare the conversion with the model. A converter may miss a scale or a bias, and still write fluently."""
    try:
        with within_memory(LOADING_REMEDY):
            translator = native.Translator(str(folder), {"compute_type": "float32", "intra_threads": usable_cores()})
            converted = translator.log_probs(as_tokens(_PROBE), as_tokens(_PROBE))
    except (ValueError, RuntimeError) as error:
        raise Unconvertible(f"this version of it cannot run the model ({error})") from error
    ids = torch.tensor([_PROBE], device=model.device)
    with torch.no_grad(), predicting_in("fp32", model.device.type):
        target = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
        log_probs = model.eval()(input_ids=ids, **target).logits[0].log_softmax(dim=1)
    expected = log_probs[range(len(_PROBE) - 1), _PROBE[1:]].tolist()
    if not all(abs(one - other) < _TOLERANCE for one, other in zip(expected, converted, strict=False)):
        raise Unconvertible("the converted model gives other probabilities than the original")
