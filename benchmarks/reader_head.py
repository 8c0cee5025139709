"""The peer of `qa`: an encoder with a head for the answer's start and end, as BERT reads SQuAD."""

from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, Trainer, TrainerCallback, TrainingArguments

from gen.config.schema import Config
from gen.models.devices import has_bf16
from gen.tasks.qa.rows import Answer, QaRow, locate


class ReaderHead:
    def __init__(self, checkpoint: str, config: Config) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint)
        self.model, self._config = AutoModelForQuestionAnswering.from_pretrained(checkpoint), config

    def train(self, rows: Sequence[QaRow], steps: int, learning_rate: float, *callbacks: TrainerCallback) -> None:
        """With the word embeddings frozen, as they are in the runs that it is compared with."""
        self.model.get_input_embeddings().requires_grad_(False)
        examples = [self._example(row, window) for row in rows for window in self._windows(row)]
        with TemporaryDirectory() as folder:
            settings: dict[str, Any] = {"max_steps": steps, "learning_rate": learning_rate, "save_strategy": "no"}
            settings |= {"per_device_train_batch_size": self._config.training.batch_size, "use_cpu": True}
            arguments = TrainingArguments(
                folder, bf16=has_bf16("cpu"), train_sampling_strategy="group_by_length", **settings
            )
            Trainer(
                self.model, arguments, None, examples, processing_class=self.tokenizer, callbacks=list(callbacks)
            ).train()

    def answers(self, rows: Sequence[QaRow]) -> list[Answer]:
        best = (max(map(self._best, self._windows(row))) for row in rows)
        return [Answer(text=row.context[start:end].strip()) for row, (_, start, end) in zip(rows, best, strict=True)]

    def _windows(self, row: QaRow) -> Any:
        size = self._config.lengths.source
        options = {
            "truncation": "only_second",
            "max_length": size,
            "stride": size // 4,
            "return_overflowing_tokens": True,
        }
        return self.tokenizer(row.question, row.context, **options).encodings

    def _example(self, row: QaRow, window: Any) -> dict[str, Any]:
        start = end = 0
        own = [place for place, sequence in enumerate(window.sequence_ids) if sequence == 1]
        offsets = window.offsets
        if (gold := locate(row)) and offsets[own[0]][0] <= gold.start and gold.end <= offsets[own[-1]][1]:
            start = next(place for place in own if offsets[place][1] > gold.start)
            end = next(place for place in reversed(own) if offsets[place][0] < gold.end)
        return {"input_ids": window.ids, "start_positions": start, "end_positions": end}

    def _best(self, window: Any) -> tuple[float, int, int]:
        with torch.inference_mode():
            output = self.model.eval()(torch.tensor([window.ids]))
        is_context = torch.tensor([sequence == 1 for sequence in window.sequence_ids])
        allowed = (is_context[:, None] & is_context).triu().tril(self._config.lengths.target)
        scores = (output.start_logits.T.float() + output.end_logits.float()).masked_fill(~allowed, -torch.inf)
        start, end = divmod(int(scores.argmax()), len(scores))
        return float(scores[start, end]), window.offsets[start][0], window.offsets[end][1]
