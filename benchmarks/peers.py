"""What a user would run without gen, by the clock: `Seq2SeqTrainer`, or a head for tokens, spans or classes."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import torch
from reader_head import ReaderHead
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tagger import WARM_UP, Tagger, between_spaces
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    EncoderDecoderModel,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
    set_seed,
)

from gen.config.schema import Config
from gen.datasets.reader import RowReader
from gen.models.devices import has_bf16
from gen.models.loading import load_model_config
from gen.tasks.ner.rows import EntitySpan
from gen.tasks.registry import task_for
from gen.training.trainable import freeze_lowest_layers
from gen.utils.sequences import in_chunks
from templates.text.words import split_words

MORE_STEPS_THAN_FIT = 1_000_000
Predict = Callable[[Sequence[Any]], list[Any]]


class OnTheClock(TrainerCallback):
    """Warms up, decays and stops by the time that has passed, since the number of steps that fit is not known.

    Time is what the process had of each of its cores, so that other work on the machine favours neither side.
    """

    def __init__(self, minutes: float) -> None:
        self._seconds, self.steps = 60 * minutes, 0

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._start = time.process_time()

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        used = min((time.process_time() - self._start) / torch.get_num_threads() / self._seconds, 1)
        for group in parts["optimizer"].param_groups:
            group["lr"] = group["initial_lr"] * min(used / WARM_UP, (1 - used) / (1 - WARM_UP))
        control.should_training_stop = control.should_save = used == 1
        self.steps += 1


def trained_peer(config: Config, clock: OnTheClock, checkpoint: str, rate: float, keep: str | None = None) -> Predict:
    """It has the config's frozen layers, dropout, batch size and lengths. A head for spans is saved in `keep`."""
    set_seed(config.seed)
    rows = list(RowReader(task_for(config)).split("train"))
    if config.task not in ("ner", "qa"):
        return (_writer if config.task == "seq2seq" else _classifier)(config, rows, clock, checkpoint, rate)
    # The English sets come as tokens, which is how a tagger would be given them.
    split = between_spaces if config.language == "en" else partial(split_words, language=config.language)
    head = Tagger(checkpoint, split) if config.task == "ner" else ReaderHead(checkpoint, config)
    _as_configured(head.model.base_model, config)
    head.train(rows, MORE_STEPS_THAN_FIT, rate, clock)
    if keep:
        head.model.save_pretrained(keep)
        head.tokenizer.save_pretrained(keep)
    head.model.to(torch.bfloat16 if has_bf16("cpu") else torch.float32)  # as a run chooses
    if isinstance(head, ReaderHead):
        return head.answers
    return lambda test: [list(map(EntitySpan.model_validate, each)) for each in head.find([row.text for row in test])]


def by_letters(config: Config) -> Predict:
    """Logistic regression on letter n-grams, which is what labels with few rows usually get."""
    rows = list(RowReader(task := task_for(config)).split("train"))
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(ngrams, LogisticRegression(C=100, max_iter=1000))
    model.fit([row.text for row in rows], [row.label for row in rows])
    return lambda test: [task.prediction_type(label=label) for label in model.predict([row.text for row in test])]


def _as_configured(model: Any, config: Config) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout) and config.training.dropout is not None:
            module.p = config.training.dropout
    if frozen := config.training.freeze_layers:
        freeze_lowest_layers(model.get_encoder() if model.config.is_encoder_decoder else model, frozen)


def _train(model: Any, config: Config, examples: Any, clock: OnTheClock, rate: float, **parts: Any) -> None:
    with TemporaryDirectory() as folder:
        settings: dict[str, Any] = {"max_steps": MORE_STEPS_THAN_FIT, "learning_rate": rate, "save_strategy": "no"}
        settings |= {"per_device_train_batch_size": config.training.batch_size, "bf16": has_bf16("cpu")}
        arguments = Seq2SeqTrainingArguments(
            folder, use_cpu=True, train_sampling_strategy="group_by_length", **settings
        )
        Seq2SeqTrainer(model, arguments, train_dataset=examples, callbacks=[clock], **parts).train()
    model.eval()


def _writer(config: Config, rows: Sequence[Any], clock: OnTheClock, checkpoint: str, rate: float) -> Predict:
    """An encoder is its own decoder too, as in Rothe et al. (2020)."""
    tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint)
    model: Any
    if load_model_config(checkpoint, config).is_encoder_decoder:
        model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
    else:
        model = EncoderDecoderModel.from_encoder_decoder_pretrained(checkpoint, checkpoint)
        for each in (model.config, model.generation_config):
            each.decoder_start_token_id, each.eos_token_id = tokenizer.cls_token_id, tokenizer.sep_token_id
            each.pad_token_id = tokenizer.pad_token_id
    _as_configured(model, config)
    read = partial(tokenizer, truncation=True, max_length=config.lengths.source)
    labels = tokenizer(text_target=[row.target for row in rows], truncation=True, max_length=config.lengths.target)
    examples = [dict(read(row.source), labels=ids) for row, ids in zip(rows, labels.input_ids, strict=True)]
    _train(model, config, examples, clock, rate, data_collator=DataCollatorForSeq2Seq(tokenizer))

    def predict(test: Sequence[Any]) -> list[str]:
        batches = (read([row.source for row in own], padding=True, return_tensors="pt") for own in in_chunks(test, 16))
        options = {"num_beams": 4, "no_repeat_ngram_size": 3, "max_new_tokens": config.lengths.target}
        return [
            tokenizer.decode(ids, skip_special_tokens=True)
            for each in batches
            for ids in model.generate(**each, **options)
        ]

    return predict


def _classifier(config: Config, rows: Sequence[Any], clock: OnTheClock, checkpoint: str, rate: float) -> Predict:
    labels, tokenizer = sorted({row.label for row in rows}), AutoTokenizer.from_pretrained(checkpoint)
    model = AutoModelForSequenceClassification.from_pretrained(checkpoint, num_labels=len(labels))
    _as_configured(model.base_model if hasattr(model.base_model, "encoder") else model.transformer, config)

    def read(row: Any) -> Any:
        return tokenizer(" | ".join(row.input_texts().values()), truncation=True, max_length=config.lengths.source)

    examples = [dict(read(row), label=labels.index(row.label)) for row in rows]
    _train(model, config, examples, clock, rate, processing_class=tokenizer)
    kind, field = task_for(config).prediction_type, "match" if config.task == "match" else "label"

    @torch.inference_mode()
    def predict(test: Sequence[Any]) -> list[Any]:
        batches = (tokenizer.pad(list(map(read, own)), return_tensors="pt") for own in in_chunks(test, 32))
        return [kind(**{field: labels[best]}) for each in batches for best in model(**each).logits.argmax(dim=1)]

    return predict
