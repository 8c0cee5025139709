"""The `decoding` section as transformers' GenerationConfig, which every engine follows."""

from typing import Any

import numpy as np
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from gen.config.schema import Config
from gen.errors import GenError
from templates.scoring.running import positions, start_token
from templates.text.tokens import SENTINEL, Frame

DEFAULT_BEAMS = 4
OWN_KEYS = {
    "engine",
    "precision",
    "batch_size",
    "batch_tokens",
    "max_characters",
    "n_best",
}  # transformers gets all the others
# These say how the model works. The checkpoint's other settings were tuned for another job and are not inherited.
_INHERITED = ("bos_token_id", "eos_token_id", "pad_token_id")


def generation_config(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, frame: Frame, config: Config
) -> GenerationConfig:
    decoding = config.decoding
    settings: dict[str, Any] = {name: getattr(model.generation_config, name) for name in _INHERITED}
    if len(ends := set(np.ravel(settings["eos_token_id"]).tolist())) == 1:
        settings["eos_token_id"] = min(ends)  # a run that was trained on transformers 5.17 may hold it in a list
    # A prediction starts as a training target does, which puts either mBART's language code in its place.
    settings["decoder_start_token_id"] = start_token(model, frame.around([]))
    settings["forced_bos_token_id"] = next(iter(frame.before), None)
    settings["num_beams"] = 1 if decoding.do_sample else DEFAULT_BEAMS
    settings |= decoding.model_dump(mode="json", exclude={*OWN_KEYS, "max_length"}, exclude_none=True)
    if decoding.n_best and not decoding.do_sample:
        settings["num_beams"] = max(settings["num_beams"], decoding.n_best)
    settings.setdefault("early_stopping", False)
    # Pre-training taught T5 to start with a sentinel, and no target holds one.
    sentinels = sorted(token for piece, token in tokenizer.get_vocab().items() if SENTINEL.fullmatch(piece))
    # Nor is the language code that starts mBART's decoder part of any text, and the engines would count it otherwise.
    code = {settings["decoder_start_token_id"]} - ends - {settings["pad_token_id"]}
    if model.config.model_type == "marian":  # which starts with padding, and was never taught not to write it
        code = {settings["pad_token_id"]}
    settings["suppress_tokens"] = [*(decoding.suppress_tokens or []), *sentinels, *code] or None
    # `max_length` counts the token that starts the decoder.
    settings.setdefault("max_new_tokens", decoding.max_length - 1 if decoding.max_length else config.lengths.target)
    if settings["num_beams"] == 1:
        # These only steer beams, and num_beams=1 is a natural override on a run that set them.
        settings |= {"early_stopping": None, "length_penalty": None}
    if (limit := positions(model)) and settings["max_new_tokens"] > limit:
        raise GenError(f"decoding asks for more tokens than the model's {limit} positions. Lower max_new_tokens.")
    try:
        generation = GenerationConfig(**settings)
        generation.validate(strict=True)
    except ValueError as error:
        raise GenError(f"decoding: these settings do not go together. {error}") from error
    return generation
