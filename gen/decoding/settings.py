"""Translates the `decoding` section into the keys of transformers' GenerationConfig, which every engine follows."""

from math import log
from typing import Any

from gen.config.schema import Config
from gen.errors import GenError
from gen.models.backbone import Traits

DEFAULT_BEAMS = 4
# For a search within a limit:
CONSTRAINED_BEAMS = 16
TRIED_TOKENS = 12  # how many of a beam's likeliest tokens are checked. Each check decodes the text
LEAST_END = log(0.05)  # the lowest log-probability of the end token at which a text counts as complete
LAST_RESORT = -1e4  # the penalty of a text that is not complete
# The keys of `decoding` that gen handles itself. transformers gets all the others.
OWN_KEYS = {"engine", "precision", "allow_int8", "batch_size", "batch_tokens", "max_characters", "n_best"}


def search_settings(model: Traits, config: Config) -> dict[str, Any]:
    """Return the settings of a search.

    Only the special tokens come from the checkpoint. Its other settings were tuned for another job.
    """
    decoding = config.decoding
    settings: dict[str, Any] = {
        "bos_token_id": model.bos,
        "eos_token_id": model.ends if model.ends[1:] else model.ends[0],
        "pad_token_id": model.pad,
        "decoder_start_token_id": model.start,
        "forced_bos_token_id": next(iter(model.frames[1].before), None),
        "num_beams": 1 if decoding.do_sample else DEFAULT_BEAMS,
        "early_stopping": False,
    }
    settings |= decoding.model_dump(mode="json", exclude={*OWN_KEYS, "max_length"}, exclude_none=True)
    if decoding.n_best and not decoding.do_sample:
        settings["num_beams"] = max(settings["num_beams"], decoding.n_best)
    # Pre-training taught T5 to start with a sentinel, and no target holds one. Nor is the language code that starts
    # mBART's decoder part of any text, and the engines would count it otherwise.
    code = {model.start} - {*model.ends, model.pad}
    if model.model_type == "marian":  # which starts with padding, and was never trained not to write it
        code = {model.start}
    if model.chat:
        # Without a chat template, an untrained model ends its answer as the rows that it is shown end theirs.
        if config.retrieval.shows_rows and model.chat.end not in model.chat.after_answer:
            settings["eos_token_id"] = [*model.ends, *model.chat.after_answer[:1]]
        code = set(model.chat.controls) - set(model.ends)
    settings["suppress_tokens"] = [*(decoding.suppress_tokens or []), *model.sentinels, *sorted(code)] or None
    # `max_length` counts the token that starts the decoder.
    settings.setdefault("max_new_tokens", decoding.max_length - 1 if decoding.max_length else config.lengths.target)
    if settings["num_beams"] == 1:
        # These only steer beams, and num_beams=1 is a natural override on a run that set them.
        settings |= {"early_stopping": None, "length_penalty": None}
    if (limit := model.max_position_embeddings) and settings["max_new_tokens"] > limit:
        raise GenError(f"decoding asks for more tokens than the model's {limit} positions. Lower max_new_tokens.")
    return settings
