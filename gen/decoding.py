"""Prompts to generated text."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from tokenizers.models import WordPiece
from transformers import PreTrainedModel, TokenizersBackend

from gen.config.schema import Config
from gen.console import log
from gen.encoding import Encoded, Encoder
from gen.engines.batches import Batcher
from gen.engines.choice import Choice, choose
from gen.engines.settings import generation_config
from gen.tasks.base import Outcome, Prompt
from gen.tidying import without_added_spaces

_PROMPTS, _CUT, _UNFINISHED = "prompts", "cut", "unfinished"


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
        self.cuts = Counter[str]()  # a task adds its own, by the words that follow the number in the report

    @cached_property
    def choice(self) -> Choice:
        return choose(self.model, self.tokenizer, self._config.decoding, self._weights_digest)

    def inputs(self, prompts: Sequence[Prompt]) -> list[Encoded]:
        inputs = self.encoder.prompts(prompts)
        self.cuts.update({_PROMPTS: len(inputs), _CUT: sum(encoded.was_cut for encoded in inputs)})
        return inputs

    def write(self, prompts: Sequence[Prompt]) -> list[Outcome[str]]:
        inputs = self.inputs(prompts)
        outputs = self._batcher.write([encoded.ids for encoded in inputs], self.on_progress)
        ends = set(np.atleast_1d(self.model.generation_config.eos_token_id).tolist())
        self.cuts[_UNFINISHED] += sum(map(ends.isdisjoint, outputs))
        return [Outcome(self._text(ids), encoded.text) for ids, encoded in zip(outputs, inputs, strict=True)]

    def report_cuts(self) -> None:
        """Say what was cut since the last report."""
        prompts, cut, unfinished = (self.cuts.pop(name, 0) for name in (_PROMPTS, _CUT, _UNFINISHED))
        if cut:
            log.info(f"Cut {cut:,} of {prompts:,} sources (lengths.source={self._config.lengths.source}).")
        if unfinished:
            log.warning(
                f"{unfinished:,} of {prompts:,} predictions were stopped at "
                f"{self.model.generation_config.max_new_tokens} tokens. For longer ones, raise decoding.max_new_tokens."
            )
        for message, count in (+self.cuts).items():
            log.warning(f"{count:,} {message}")
        self.cuts.clear()

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self.choice.engine, self._config.decoding, self.model.device.type)

    def _text(self, ids: list[int]) -> str:
        # The clean-up would turn a target's "a , b" into "a, b".
        text = str(self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))
        adds_spaces = isinstance(self.tokenizer.backend_tokenizer.model, WordPiece)
        return (without_added_spaces(text) if adds_spaces else text).strip()
