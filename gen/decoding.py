"""Prompts to generated text, in batches of like length."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from tokenizers.models import WordPiece
from transformers import GenerationConfig, PreTrainedModel, TokenizersBackend

from gen.config.schema import Config
from gen.console import log
from gen.encoding import Encoded, Encoder
from gen.errors import GenError
from gen.tasks.base import Outcome, Prompt
from gen.tidying import without_added_spaces
from templates.running import start_token
from templates.tokens import SENTINEL, Frame

_DEFAULT_BEAMS = 4
# These say how the model works. The checkpoint's other settings were tuned for another job and are not inherited.
_INHERITED = ("bos_token_id", "eos_token_id", "pad_token_id")


def generation_config(
    model: PreTrainedModel, tokenizer: TokenizersBackend, frame: Frame, config: Config
) -> GenerationConfig:
    decoding = config.decoding
    settings: dict[str, Any] = {name: getattr(model.generation_config, name) for name in _INHERITED}
    # A prediction starts as a training target does, which puts either mBART's language code in its place.
    settings["decoder_start_token_id"] = start_token(model, frame.around([]))
    settings["forced_bos_token_id"] = next(iter(frame.before), None)
    settings["num_beams"] = 1 if decoding.do_sample else _DEFAULT_BEAMS
    settings |= decoding.model_dump(mode="json", exclude={"batch_size", "max_length"}, exclude_none=True)
    # Pre-training taught T5 to start with a sentinel, and no target holds one.
    sentinels = sorted(token for piece, token in tokenizer.get_vocab().items() if SENTINEL.fullmatch(piece))
    settings["suppress_tokens"] = [*(decoding.suppress_tokens or []), *sentinels] or None
    # `max_length` counts the token that starts the decoder.
    settings.setdefault("max_new_tokens", decoding.max_length - 1 if decoding.max_length else config.lengths.target)
    if settings["num_beams"] == 1:
        # These only steer beams, and num_beams=1 is a natural override on a run that set them.
        settings |= {"early_stopping": None, "length_penalty": None}
    positions = getattr(model.config, "max_position_embeddings", None)
    if positions and settings["max_new_tokens"] > positions:
        raise GenError(f"decoding asks for more tokens than the model's {positions} positions. Lower max_new_tokens.")
    try:
        generation = GenerationConfig(**settings)
        generation.validate(strict=True)
    except ValueError as error:
        raise GenError(f"decoding: these settings do not go together. {error}") from error
    return generation


class Generator:
    """What a task predicts with. It counts the texts that did not fit."""

    def __init__(self, model: PreTrainedModel, tokenizer: TokenizersBackend, config: Config) -> None:
        self.model, self.tokenizer, self._config = model, tokenizer, config
        self.encoder = Encoder(tokenizer, model.config, config)
        # On the model itself, so that a run generates in the same way under plain transformers.
        model.generation_config = generation_config(model, tokenizer, self.encoder.literal.target_frame, config)
        self.on_progress: Callable[[int], object] = lambda rows: None
        self.cuts = Counter[str]()  # a task's own, by the words that follow the number in the report
        self._prompts = self._cut = self._unfinished = 0

    def inputs(self, prompts: Sequence[Prompt]) -> list[Encoded]:
        inputs = self.encoder.prompts(prompts)
        self._prompts += len(inputs)
        self._cut += sum(encoded.was_cut for encoded in inputs)
        return inputs

    def write(self, prompts: Sequence[Prompt]) -> list[Outcome[str]]:
        inputs = self.inputs(prompts)
        # Longest first: if memory runs out, it does so at once.
        order = sorted(range(len(inputs)), key=lambda position: -len(inputs[position].ids))
        size, texts = self._config.decoding.batch_size, dict[int, str]()
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            texts.update(zip(batch, self._write_batch([inputs[position].ids for position in batch]), strict=True))
            self.on_progress(len(batch))
        return [Outcome(texts[position], encoded.text) for position, encoded in enumerate(inputs)]

    def report_cuts(self) -> None:
        """Say what was cut since the last report."""
        if self._cut:
            log.info(f"Cut {self._cut:,} of {self._prompts:,} sources (lengths.source={self._config.lengths.source}).")
        if self._unfinished:
            log.warning(
                f"{self._unfinished:,} of {self._prompts:,} predictions were stopped at "
                f"{self.model.generation_config.max_new_tokens} tokens. For longer ones, raise decoding.max_new_tokens."
            )
        for message, count in (+self.cuts).items():
            log.warning(f"{count:,} {message}")
        self.cuts.clear()
        self._prompts = self._cut = self._unfinished = 0

    def _write_batch(self, inputs: list[list[int]]) -> list[str]:
        batch = self.tokenizer.pad({"input_ids": inputs}, return_tensors="pt").to(self.model.device)
        self.model.eval()
        generated = self.model.generate(**batch)  # type: ignore[operator]  # only the subclasses declare it
        outputs = generated[:, 1:]  # (rows, tokens), without the decoder's start
        ends = torch.tensor(self.model.generation_config.eos_token_id, device=outputs.device)
        self._unfinished += int((~torch.isin(outputs, ends).any(dim=1)).sum())
        # The clean-up would turn a target's "a , b" into "a, b".
        texts = self.tokenizer.batch_decode(outputs, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        adds_spaces = isinstance(self.tokenizer.backend_tokenizer.model, WordPiece)
        return [(without_added_spaces(text) if adds_spaces else text).strip() for text in texts]
