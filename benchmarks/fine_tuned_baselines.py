"""Fine-tuning within a time budget, and the baselines that read a whole text: SetFit, a cross-encoder and a writer."""

from collections.abc import Sequence
from importlib import import_module
from math import ceil
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from internals import Row, has_bf16
from measuring import clock
from simple_baselines import (
    DEVICE,
    MAX_TOKENS,
    Predict,
    Problem,
    entry_text,
    for_prediction,
    map_batches,
    with_tuned_threshold,
)
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    DataCollatorWithPadding,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)

BATCH_SIZE = 16
WARM_UP = 0.05  # of the training
# A small data set ends before the time does, after this many epochs or steps, whichever is more.
MAX_EPOCHS = 20
ENOUGH_STEPS = 300
_ROWS_WITHOUT_DROPOUT = 1000
_SETFIT_PAIRS_PER_ROW = 40
_SETFIT_MAX_ROWS = 5000  # SetFit lists every pair of rows in memory before it samples them
_CPU_SOURCE_TOKENS = 96


class TimeBudget(TrainerCallback):
    """Warms up, decays and stops by the time used, because the number of steps that fit is not known in advance."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._now = clock()
        self._start = 0.0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._start = self._now()

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        time_used = (self._now() - self._start) / self._seconds
        progress = min(max(time_used, (state.global_step + 0.5) / state.max_steps), 1)
        for group in parts["optimizer"].param_groups:
            group["lr"] = group["initial_lr"] * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
        control.should_training_stop = progress == 1


def economise(model: Any, problem: Problem) -> None:
    """Give a model the savings that gen makes on a CPU.

    The embeddings and the lowest third of the encoder are frozen. Dropout is off unless there are few rows.
    """
    if DEVICE != "cpu":
        return
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    layers = next(module for module in encoder.modules() if isinstance(module, torch.nn.ModuleList))
    layers[: len(layers) // 3].requires_grad_(False)
    # Nothing below the frozen layers may learn, or the backward pass would still go through them.
    for name, module in encoder.named_children():
        if "embed" in name:
            module.requires_grad_(False)
    if len(problem.train) >= _ROWS_WITHOUT_DROPOUT:
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0
            elif isinstance(getattr(module, "dropout", None), float):
                module.dropout = 0.0


def fine_tune(model: Any, examples: Any, collator: Any, problem: Problem, optimizer: Any = None) -> None:
    """Train a model with the trainer of transformers until the problem's minutes are used."""
    with TemporaryDirectory() as folder:
        arguments = Seq2SeqTrainingArguments(
            folder,
            max_steps=max(ceil(MAX_EPOCHS * len(examples) / BATCH_SIZE), ENOUGH_STEPS),
            per_device_train_batch_size=BATCH_SIZE,
            learning_rate=problem.learning_rate,
            train_sampling_strategy="group_by_length",
            bf16=has_bf16(DEVICE),
            use_cpu=DEVICE == "cpu",
            seed=problem.seed,
            remove_unused_columns=False,
            save_strategy="no",
            disable_tqdm=True,
        )
        budget = TimeBudget(60 * problem.minutes)
        trainer = Seq2SeqTrainer(model, arguments, collator, examples, callbacks=[budget], optimizers=(optimizer, None))
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)


def setfit(problem: Problem) -> Predict:
    """Train with the SetFit library: contrastive pairs for the encoder, and then a logistic regression."""
    library = import_module("setfit")
    datasets = import_module("datasets")
    model = library.SetFitModel.from_pretrained(problem.model, head_params={"C": 100, "max_iter": 1000})
    texts = [row.text for row in problem.train]
    labels = [row.label for row in problem.train]
    paired = Random(problem.seed).sample(problem.train, min(len(texts), _SETFIT_MAX_ROWS))
    with TemporaryDirectory() as folder:
        arguments = library.TrainingArguments(
            output_dir=folder,
            batch_size=BATCH_SIZE,
            max_steps=ceil(_SETFIT_PAIRS_PER_ROW * len(paired) / BATCH_SIZE),
            body_learning_rate=problem.learning_rate,
            seed=problem.seed,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        rows = datasets.Dataset.from_dict({"text": texts, "label": labels})
        trainer = library.Trainer(model, arguments, rows, callbacks=[TimeBudget(60 * problem.minutes)])
        trainer.train_embeddings([row.text for row in paired], [row.label for row in paired])
        trainer.train_classifier(texts, labels)
    return lambda rows: [{"label": str(label)} for label in model.predict([row.text for row in rows])]


def cross_encoder(problem: Problem) -> Predict:
    """Fine-tune an encoder that reads both entries of a pair, and tune its threshold on the dev rows."""
    train, dev = problem.train_and_dev()
    tokenizer = AutoTokenizer.from_pretrained(problem.model)
    model = AutoModelForSequenceClassification.from_pretrained(
        problem.model, num_labels=2, ignore_mismatched_sizes=True
    )
    economise(model, problem)

    def encode(row: Row) -> Any:
        return tokenizer(entry_text(row.left), entry_text(row.right), truncation=True, max_length=MAX_TOKENS)

    def probabilities(batch: Any) -> Any:
        return model(**batch).logits.float().softmax(dim=1)[:, 1].tolist()

    def score(rows: Sequence[Row]) -> np.ndarray:
        return np.array(map_batches(probabilities, tokenizer, list(map(encode, rows))))

    examples = [dict(encode(row), label=int(row.label)) for row in train]
    fine_tune(model, examples, DataCollatorWithPadding(tokenizer), problem)
    for_prediction(model)
    return with_tuned_threshold(score, dev)


def classification_head(problem: Problem) -> Predict:
    """Fine-tune an encoder with the usual classification head, on one text or a pair."""
    labels = sorted({row.label for row in problem.train})
    tokenizer = AutoTokenizer.from_pretrained(problem.model)
    model = AutoModelForSequenceClassification.from_pretrained(problem.model, num_labels=len(labels))
    economise(model, problem)

    def encode(row: Row) -> Any:
        return tokenizer(*row.input_texts().values(), truncation=True, max_length=MAX_TOKENS)

    def best(batch: Any) -> Any:
        return [{"label": labels[index]} for index in model(**batch).logits.argmax(dim=1).tolist()]

    examples = [dict(encode(row), label=labels.index(row.label)) for row in problem.train]
    fine_tune(model, examples, DataCollatorWithPadding(tokenizer), problem)
    for_prediction(model)
    return lambda rows: map_batches(best, tokenizer, list(map(encode, rows)))


def seq2seq_trainer(problem: Problem) -> Predict:
    """Fine-tune an encoder-decoder with `Seq2SeqTrainer`, and generate with four beams."""
    tokenizer: Any = AutoTokenizer.from_pretrained(problem.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(problem.model)
    economise(model, problem)
    # On a CPU the time is better spent on more rows than on the end of each source.
    source_tokens = _CPU_SOURCE_TOKENS if DEVICE == "cpu" else 2 * MAX_TOKENS
    targets = tokenizer(text_target=[row.target for row in problem.train], truncation=True, max_length=MAX_TOKENS)

    def encode(row: Row) -> Any:
        return tokenizer(row.source, truncation=True, max_length=source_tokens)

    def generate(batch: Any) -> Any:
        longest = max(map(len, targets.input_ids))
        ids = model.generate(**batch, num_beams=4, no_repeat_ngram_size=3, min_length=0, max_new_tokens=longest)
        return [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]

    examples = [dict(encode(row), labels=ids) for row, ids in zip(problem.train, targets.input_ids, strict=True)]
    fine_tune(model, examples, DataCollatorForSeq2Seq(tokenizer), problem)
    for_prediction(model)
    return lambda rows: map_batches(generate, tokenizer, list(map(encode, rows)))
