"""The baselines that find spans: a tagger and a span scorer for entities, and readers for questions and fields."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from weakref import finalize

import torch
from fine_tuned_baselines import BATCH_SIZE, economise, fine_tune
from internals import Row, answer_span, split_words, value_in_text
from measuring import clock
from simple_baselines import DEVICE, Predict, Problem, batches_by_length, for_prediction, map_batches
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForQuestionAnswering,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
)

import gen

IGNORED = -100
WINDOW_TOKENS = 384
MAX_SPAN_TOKENS = 16
_HEAD_STEPS = 300
_HEAD_STATES_TIME = 0.08  # the fraction of the time for encoding the rows that the head is first fitted on
_HEAD_FIT_TIME = 0.12
_ENTITY_THRESHOLD = 0.4
_MIN_ANSWER_TOKENS = 30

Entity = dict[str, Any]


class PlacedWord(NamedTuple):
    """A word's offsets in the text, and the indexes of its first and last token in a window."""

    start: int
    end: int
    first: int
    last: int


class Window(NamedTuple):
    """A part of a text that fits the encoder. `row` is the index of the text."""

    row: int
    ids: list[int]
    words: list[PlacedWord]


class WordEncoder:
    """Splits texts into words and tokens. A long text gets several windows, so nothing is truncated."""

    def __init__(self, problem: Problem) -> None:
        # Without the space, RoBERTa would read each word as the rest of the word before.
        self.tokenizer: Any = AutoTokenizer.from_pretrained(problem.model, add_prefix_space=True)
        self._language = problem.language
        self._is_tokenized = _is_tokenized(problem.train)

    def windows(self, rows: Sequence[Row]) -> list[Window]:
        return [window for index, row in enumerate(rows) for window in self._windows(index, row.text)]

    def _words(self, text: str) -> Sequence[tuple[int, int]]:
        if self._is_tokenized:
            return [match.span() for match in re.finditer(r"\S+", text)]
        return split_words(text, self._language)

    def _windows(self, row: int, text: str) -> Iterator[Window]:
        words = self._words(text)
        if not words:
            return
        texts = [text[start:end] for start, end in words]
        encoding = self.tokenizer(texts, is_split_into_words=True, add_special_tokens=False, verbose=False)
        pieces = defaultdict(list)
        for token, number, word in zip(encoding.tokens(), encoding.input_ids, encoding.word_ids(), strict=True):
            # SentencePiece puts a space before each word. In Japanese those would be 40% of the tokens.
            if token != "▁":
                pieces[word].append(number)
        *opening, closing = self.tokenizer("").input_ids
        window = Window(row, [*opening], [])
        for word, ids in pieces.items():
            ids = ids[: WINDOW_TOKENS - 2]
            if len(window.ids) + len(ids) >= WINDOW_TOKENS:
                yield window._replace(ids=[*window.ids, closing])
                window = Window(row, [*opening], [])
            start, end = words[word]
            window.words.append(PlacedWord(start, end, len(window.ids), len(window.ids) + len(ids) - 1))
            window.ids.extend(ids)
        yield window._replace(ids=[*window.ids, closing])


def _is_tokenized(rows: Sequence[Row]) -> bool:
    """Tell whether nearly all entities start and end at spaces, as they do in CoNLL files."""
    at_spaces = [
        f" {row.text}"[start].isspace() and f"{row.text} "[end].isspace()
        for row in rows
        for start, end, _ in row.gold_spans()
    ]
    return bool(at_spaces) and fmean(at_spaces) >= 0.99


def _labels(rows: Sequence[Row]) -> list[str]:
    return sorted({label for row in rows for _, _, label in row.gold_spans()})


def _inputs(windows: Sequence[Window]) -> list[dict[str, Any]]:
    return [{"input_ids": window.ids} for window in windows]


class Tagger:
    """An encoder that gives the first token of each word a BIO tag."""

    def __init__(self, problem: Problem) -> None:
        self._encoder = WordEncoder(problem)
        self._tags = ["O", *(f"{role}-{label}" for label in _labels(problem.train) for role in "BI")]
        self.model = AutoModelForTokenClassification.from_pretrained(
            problem.model, num_labels=len(self._tags), ignore_mismatched_sizes=True, **problem.sizes
        )

    def fit(self, problem: Problem) -> None:
        examples = [self._example(window, problem.train[window.row]) for window in self._encoder.windows(problem.train)]
        economise(self.model, problem)
        fine_tune(self.model, examples, DataCollatorForTokenClassification(self._encoder.tokenizer), problem)

    def predict(self, rows: Sequence[Row]) -> list[list[Entity]]:
        windows = self._encoder.windows(rows)
        best_tags = map_batches(self._best_tags, self._encoder.tokenizer, _inputs(windows))
        found: list[list[Entity]] = [[] for _ in rows]
        for window, numbers in zip(windows, best_tags, strict=True):
            previous = ""
            for word in window.words:
                role, _, label = self._tags[numbers[word.first]].partition("-")
                if role == "I" and label == previous:
                    found[window.row][-1]["end"] = word.end
                elif label:
                    found[window.row].append({"start": word.start, "end": word.end, "label": label})
                previous = label
        return found

    def _best_tags(self, batch: Any) -> Any:
        return self.model(**batch).logits.argmax(dim=2).tolist()

    def _example(self, window: Window, row: Row) -> dict[str, list[int]]:
        labels = [IGNORED] * len(window.ids)
        spans = row.gold_spans()
        for word in window.words:
            tag = "O"
            for start, end, label in spans:
                if start < word.end and word.start < end:
                    tag = f"{'B' if word.start <= start else 'I'}-{label}"
            labels[word.first] = self._tags.index(tag)
        return {"input_ids": window.ids, "labels": labels}


def token_tagger(problem: Problem) -> Predict:
    """Fine-tune an encoder with a BIO tag for each word."""
    tagger = Tagger(problem)
    tagger.fit(problem)
    for_prediction(tagger.model)
    return tagger.predict


class SpanHead(torch.nn.Module):
    """Scores every span and label at once. Label 0 means that the span is no entity.

    One linear layer scores each token in five roles: first in a span, last in it, inside it, before it and after it.
    A span's score is the sum over those roles.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.roles = torch.nn.Linear(width, 5 * labels)
        torch.nn.init.zeros_(self.roles.weight)
        torch.nn.init.zeros_(self.roles.bias)
        self.length_bias = torch.nn.Parameter(torch.zeros(MAX_SPAN_TOKENS, labels))
        self.length_bias.data[:, 0] = 4  # most spans are no entity
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """Return scores with the shape (rows, first token, length - 1, labels)."""
        standardised = (states.float() - self.mean) / self.deviation
        first, last, inside, before, after = self.roles(standardised).chunk(5, dim=-1)
        opening = first + functional.pad(before[:, :-1], (0, 0, 1, 0))
        closing = last + functional.pad(after[:, 1:], (0, 0, 0, 1))
        lengths = torch.arange(1, MAX_SPAN_TOKENS + 1, device=states.device)
        pooled = _following(inside).cumsum(dim=2) / lengths.sqrt()[:, None]
        scores: torch.Tensor = opening[:, :, None] + _following(closing) + pooled + self.length_bias
        return scores

    def loss(self, states: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self(states).flatten(0, 2), labels.flatten(), reduction="sum") / len(labels)


def _following(scores: torch.Tensor) -> torch.Tensor:
    """Return for each token its own scores and those of the tokens after it."""
    padded = functional.pad(scores, (0, 0, 0, MAX_SPAN_TOKENS - 1))
    return padded.unfold(1, MAX_SPAN_TOKENS, 1).transpose(2, 3)


class SpanScorer(torch.nn.Module):
    """An encoder with a `SpanHead`. On a CPU the top sixth of the encoder's layers is left out."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self._words = WordEncoder(problem)
        self._labels = ["", *_labels(problem.train)]
        layers = AutoConfig.from_pretrained(problem.model).num_hidden_layers
        kept = layers - layers // 6 if DEVICE == "cpu" else layers
        self.encoder = AutoModel.from_pretrained(problem.model, num_hidden_layers=kept)
        self.head = SpanHead(self.encoder.config.hidden_size, len(self._labels))
        self.to(DEVICE)

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any) -> dict[str, torch.Tensor]:
        return {"loss": self.head.loss(self.encoder(input_ids, attention_mask).last_hidden_state, labels)}

    def fit(self, problem: Problem) -> None:
        """Fit the head on frozen states, and then train it together with the encoder for the rest of the time."""
        examples = [self._example(window, problem.train[window.row]) for window in self._words.windows(problem.train)]
        self._fit_head(examples, problem)
        economise(self.encoder, problem)
        groups: Any = [
            {"params": [weight for weight in self.encoder.parameters() if weight.requires_grad]},
            {"params": list(self.head.parameters()), "lr": 3 * problem.learning_rate},
        ]
        optimizer = torch.optim.AdamW(groups, lr=problem.learning_rate, fused=True)
        rest = replace(problem, minutes=problem.minutes * (1 - _HEAD_STATES_TIME - _HEAD_FIT_TIME))
        fine_tune(self, examples, self._collate, rest, optimizer)

    def predict(self, rows: Sequence[Row]) -> list[list[Entity]]:
        windows = self._words.windows(rows)
        probabilities = map_batches(self._probabilities, self._words.tokenizer, _inputs(windows))
        found: list[list[Entity]] = [[] for _ in rows]
        for window, table in zip(windows, probabilities, strict=True):
            found[window.row].extend(self._entities(window, table))
        return found

    def _fit_head(self, examples: Sequence[dict[str, Any]], problem: Problem) -> None:
        now = clock()
        batches = list(batches_by_length([len(example["input_ids"]) for example in examples], BATCH_SIZE))
        Random(problem.seed).shuffle(batches)
        deadline = now() + 60 * problem.minutes * _HEAD_STATES_TIME
        encoded = []
        for indexes in batches[:_HEAD_STEPS]:
            batch = {key: value.to(DEVICE) for key, value in self._collate([examples[at] for at in indexes]).items()}
            with torch.no_grad():
                states = self.encoder.eval()(batch["input_ids"], batch["attention_mask"]).last_hidden_state
            encoded.append((states, batch))
            if now() > deadline:
                break
        tokens = torch.cat([states[batch["attention_mask"].bool()] for states, batch in encoded])
        self.head.mean = tokens.mean(dim=0)
        self.head.deviation = tokens.std(dim=0) + 1e-6
        optimizer = torch.optim.AdamW(self.head.parameters(), weight_decay=0.1)
        deadline = now() + 60 * problem.minutes * _HEAD_FIT_TIME
        for step, (states, batch) in enumerate(islice(cycle(encoded), _HEAD_STEPS)):
            optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / _HEAD_STEPS)
            self.head.loss(states, batch["labels"]).backward()
            optimizer.step()
            optimizer.zero_grad()
            if now() > deadline:
                break

    def _example(self, window: Window, row: Row) -> dict[str, Any]:
        gold = {(start, end): self._labels.index(label) for start, end, label in row.gold_spans()}
        labels = [[IGNORED] * MAX_SPAN_TOKENS for _ in window.ids]
        for index, first in enumerate(window.words):
            for last in window.words[index : index + MAX_SPAN_TOKENS]:
                if last.last - first.first < MAX_SPAN_TOKENS:
                    labels[first.first][last.last - first.first] = gold.get((first.start, last.end), 0)
        return {"input_ids": window.ids, "labels": torch.tensor(labels)}

    def _collate(self, examples: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
        ids = {"input_ids": [example["input_ids"] for example in examples]}
        labels = pad_sequence([example["labels"] for example in examples], batch_first=True, padding_value=IGNORED)
        return {**self._words.tokenizer.pad(ids, return_tensors="pt"), "labels": labels}

    def _probabilities(self, batch: Any) -> Any:
        return self.head(self.encoder(**batch).last_hidden_state).softmax(dim=-1).cpu()

    def _entities(self, window: Window, table: torch.Tensor) -> Iterator[Entity]:
        """Yield the likeliest spans that start and end with a word and do not overlap."""
        starts = {word.first: word.start for word in window.words}
        ends = {word.last: word.end for word in window.words}
        is_entity = 1 - table[..., 0]
        candidates = (is_entity > _ENTITY_THRESHOLD).nonzero().tolist()
        taken: set[int] = set()
        for first, extent in sorted(candidates, key=lambda span: -float(is_entity[span[0], span[1]])):
            tokens = range(first, first + extent + 1)
            if first in starts and tokens[-1] in ends and taken.isdisjoint(tokens):
                taken.update(tokens)
                label = self._labels[1 + int(table[first, extent, 1:].argmax())]
                yield {"start": starts[first], "end": ends[tokens[-1]], "label": label}


def span_scorer(problem: Problem) -> Predict:
    """Fine-tune an encoder that scores every span and label in one pass."""
    scorer = SpanScorer(problem)
    scorer.fit(problem)
    for_prediction(scorer.encoder)
    return scorer.predict


class Reader:
    """An encoder that scores each token as the start and as the end of the answer, in overlapping windows."""

    def __init__(self, problem: Problem) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(problem.model)
        self.model = AutoModelForQuestionAnswering.from_pretrained(problem.model, **problem.sizes)
        self._may_abstain = any(not row.answers for row in problem.train)
        answers = [answer for row in problem.train for answer in row.answers] or [""]
        self._answer_tokens = max(_MIN_ANSWER_TOKENS, *map(len, self._tokenizer(answers).input_ids))

    def fit(self, problem: Problem) -> None:
        # A row whose answer is not in its context would teach "no answer".
        rows = [row for row in problem.train if answer_span(row) or not row.answers]
        examples = [self._example(window, row) for row in rows for window in self._windows(row)]
        economise(self.model, problem)
        fine_tune(self.model, examples, DataCollatorWithPadding(self._tokenizer), problem)

    def predict(self, rows: Sequence[Row]) -> list[dict[str, str]]:
        windows = list(map(self._windows, rows))
        inputs = [self._input(window) for own in windows for window in own]
        logits = iter(map_batches(self._logits, self._tokenizer, inputs))
        return [
            {"text": self._answer(row, own, list(islice(logits, len(own))))}
            for row, own in zip(rows, windows, strict=True)
        ]

    def _windows(self, row: Row) -> Any:
        return self._tokenizer(
            row.question,
            row.context,
            truncation="only_second",
            max_length=WINDOW_TOKENS,
            stride=WINDOW_TOKENS // 4,
            return_overflowing_tokens=True,
        ).encodings

    def _input(self, window: Any) -> dict[str, Any]:
        if "token_type_ids" in self._tokenizer.model_input_names:
            return {"input_ids": window.ids, "token_type_ids": window.type_ids}
        return {"input_ids": window.ids}

    def _example(self, window: Any, row: Row) -> dict[str, Any]:
        """Point at the answer or, if the window does not hold all of it, at the first token."""
        positions = {"start_positions": 0, "end_positions": 0}
        offsets = window.offsets
        context = [token for token, sequence in enumerate(window.sequence_ids) if sequence == 1]
        span = answer_span(row)
        if span and context and offsets[context[0]][0] <= span[0] and span[1] <= offsets[context[-1]][1]:
            positions["start_positions"] = next(token for token in context if offsets[token][1] > span[0])
            positions["end_positions"] = next(token for token in reversed(context) if offsets[token][0] < span[1])
        return self._input(window) | positions

    def _logits(self, batch: Any) -> Any:
        output = self.model(**batch)
        return torch.stack([output.start_logits, output.end_logits], dim=1).float().cpu()

    def _answer(self, row: Row, windows: Sequence[Any], logits: Sequence[torch.Tensor]) -> str:
        best_score = -torch.inf
        best_text = ""
        no_answer_score = torch.inf
        for window, padded in zip(windows, logits, strict=True):
            starts, ends = padded[:, : len(window)]
            no_answer_score = min(no_answer_score, float(starts[0] + ends[0]))
            is_context = torch.tensor([sequence == 1 for sequence in window.sequence_ids])
            allowed = (is_context[:, None] & is_context).triu().tril(self._answer_tokens - 1)
            scores = (starts[:, None] + ends).masked_fill(~allowed, -torch.inf)
            first, last = divmod(int(scores.argmax()), len(scores))
            if scores[first, last] > best_score:
                best_score = float(scores[first, last])
                best_text = row.context[window.offsets[first][0] : window.offsets[last][1]].strip()
        return "" if self._may_abstain and no_answer_score > best_score else best_text


def untrained_reader(problem: Problem) -> Predict:
    """Answer with a checkpoint as it is. The training rows only tell how long answers are, and if some are absent."""
    reader = Reader(problem)
    for_prediction(reader.model)
    return reader.predict


def fine_tuned_reader(problem: Problem) -> Predict:
    """Fine-tune an encoder with a head for the start and the end. A checkpoint's own head is kept."""
    reader = Reader(problem)
    reader.fit(problem)
    for_prediction(reader.model)
    return reader.predict


def question_per_field(problem: Problem) -> Predict:
    """Train gen's task `qa` on one question for each field. Its answers are the values as the texts spell them."""
    fields = list(problem.train[0].values)

    def questions(rows: Sequence[Row]) -> list[dict[str, str]]:
        return [
            {"question": f"{row.context} What is the {field.replace('_', ' ')}?".strip(), "context": row.text}
            for row in rows
            for field in fields
        ]

    answers = [
        value_in_text(row.text, row.values[field], problem.language) for row in problem.train for field in fields
    ]
    asked = zip(questions(problem.train), answers, strict=True)
    data = {"train": [question | {"answer": answer} for question, answer in asked if answer is not None]}
    folder = TemporaryDirectory()
    settings = {"task": "qa", "model": problem.model, "language": problem.language, "seed": problem.seed}
    training = {"minutes": problem.minutes, "learning_rate": problem.learning_rate}
    run = gen.train(settings | {"output": folder.name, "data": data, "training": training})

    def predict(rows: Sequence[Row]) -> list[Any]:
        found = iter(run.predict(questions(rows)))
        return [{field: _as_value(next(found)) for field in fields} for _ in rows]

    finalize(predict, folder.cleanup)
    return predict


def _as_value(answer: dict[str, Any] | None) -> dict[str, Any] | None:
    return {"value": answer["text"]} if answer and answer["text"] else None
