"""Prompts to generated text."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from tokenizers.models import WordPiece
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel, TokenizersBackend

from gen.config.schema import Config
from gen.console import counted, log, share_of
from gen.encoding import SHOWN_TARGETS_CUT, Encoded, Encoder
from gen.engines.batches import Batcher
from gen.engines.choice import Choice, choose
from gen.engines.settings import generation_config
from gen.tasks.base import Outcome, Prompt
from gen.tidying import without_added_spaces

_PROMPTS, _CUT, _UNFINISHED = "prompts", "cut", "unfinished"


class _Sampling(TorchFunctionMode):
    """transformers samples from torch's global generator, which is the caller's. In this thread it gets another."""

    def __init__(self, rng: torch.Generator | None) -> None:
        super().__init__()
        self._rng = rng

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}) | ({"generator": self._rng} if func is torch.multinomial else {}))


class Generator:
    """What a task predicts with. It counts the texts that did not fit."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: TokenizersBackend,
        config: Config,
        weights_digest: Callable[[], str] | None = None,
    ) -> None:
        self.model, self.tokenizer, self._config, self._weights_digest = model, tokenizer, config, weights_digest
        self.encoder = Encoder(tokenizer, model.config, config)
        # On the model itself, so that a run generates in the same way under plain transformers.
        model.generation_config = generation_config(model, tokenizer, self.encoder.literal.target_frame, config)
        self.on_progress: Callable[[int], object] = lambda rows: None
        self.rng: torch.Generator | None = None
        self.cuts = Counter[str]()  # a task adds its own, by the words that follow the number in the report

    @cached_property
    def choice(self) -> Choice:
        return choose(self.model, self.tokenizer, self._config.decoding, self._weights_digest)

    def inputs(self, prompts: Sequence[Prompt]) -> list[Encoded]:
        inputs = self.encoder.prompts(prompts)
        self.cuts.update({_PROMPTS: len(inputs), _CUT: sum(encoded.was_cut for encoded in inputs)})
        self.cuts[SHOWN_TARGETS_CUT] += sum(encoded.examples_cut for encoded in inputs)
        return inputs

    def write(self, prompts: Sequence[Prompt]) -> list[Outcome[str]]:
        inputs = self.inputs(prompts)
        with _Sampling(self.rng) if self._config.decoding.do_sample else nullcontext():
            outputs = self._batcher.write([encoded.ids for encoded in inputs], self.on_progress)
        ends = set(np.atleast_1d(self.model.generation_config.eos_token_id).tolist())
        self.cuts[_UNFINISHED] += sum(map(ends.isdisjoint, outputs))
        return [Outcome(self._text(ids), encoded.text) for ids, encoded in zip(outputs, inputs, strict=True)]

    def report_cuts(self) -> None:
        """Say what was cut since the last report."""
        prompts, cut, unfinished = (self.cuts.pop(name, 0) for name in (_PROMPTS, _CUT, _UNFINISHED))
        if cut:
            log.info(f"Cut {share_of(cut, prompts, 'source[|s]')} (lengths.source={self._config.lengths.source}).")
        if unfinished:
            log.warning(
                f"{share_of(unfinished, prompts, 'prediction[|s]', '[was|were] stopped at')} "
                f"{self.model.generation_config.max_new_tokens} tokens. For longer ones, raise decoding.max_new_tokens."
            )
        for message, count in (+self.cuts).items():
            log.warning(counted(count, message))
        self.cuts.clear()

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self.choice.engine, self._config.decoding, self.model.device.type)

    def _text(self, ids: list[int]) -> str:
        # The clean-up would turn a target's "a , b" into "a, b".
        text = str(self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))
        adds_spaces = isinstance(self.tokenizer.backend_tokenizer.model, WordPiece)
        return (without_added_spaces(text) if adds_spaces else text).strip()
