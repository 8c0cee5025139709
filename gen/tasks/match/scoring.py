"""Gives a pair to the model, and computes its odds of a match."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.io.entries import Entry, entry_text
from gen.models.tokenization import EXAMPLES_TRUNCATED, Encoded, truncate
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.hints import hints
from gen.tasks.match.rows import MatchRow
from gen.types import HeadInput, Item, Prompt, Retrieved
from templates.text.tokens import one_line


class PairInput(NamedTuple):
    """Holds a pair as the model reads it."""

    ids: list[int]
    text: str  # what the ids stand for
    was_truncated: bool
    second: int = 0  # for a head: the position at which the second side starts


class PairScorer(ABC):
    """Turns pairs into the model's input, and computes the log-odds that they match."""

    def __init__(self, generator: Generator, config: MatchConfig, job: Job) -> None:
        self._generator = generator
        self._config = config
        self._tokenizer = generator.encoder.literal
        self._job = job
        self._size = config.lengths.source - self._tokenizer.source_frame.size

    @abstractmethod
    def inputs(self, items: Sequence[Item[MatchRow]]) -> list[PairInput]:
        """Return the model's input for each pair."""

    def log_odds(self, inputs: Sequence[PairInput]) -> list[float]:
        """Return the log-odds of each input. Equal ones are run once, because in bf16 their scores would differ."""
        distinct = {tuple(given.ids): given for given in inputs}
        self._job.advance(len(inputs) - len(distinct))
        found = dict(zip(distinct, self._log_odds(list(distinct.values())), strict=True))
        return [found[tuple(given.ids)] for given in inputs]

    @abstractmethod
    def _log_odds(self, inputs: Sequence[PairInput]) -> list[float]: ...

    def _parts(self, row: MatchRow, other_tokens: Callable[[str], int]) -> tuple[str, Encoded, Encoded]:
        """Return the question with its hints, and the two sides. The longer side is truncated first.

        `other_tokens` gives the number of tokens that are not of the sides, from the question with its hints.
        """
        entries = row.sides(self._config.match.fields)
        sides = list(map(self._side_text, entries))
        encodings = self._tokenizer.encode(sides)
        hinted = hints(entries, sides, encodings, self._tokenizer.unknown_id, self._config)
        opening = " ".join([*self._config.match.question.split(), *hinted])
        pair_tokens = self._size - other_tokens(opening)
        if pair_tokens < 2:
            raise GenError("the question and its hints leave no room for the pair. Raise lengths.source.")
        side_limits = [max(pair_tokens // 2, pair_tokens - len(other)) for other in reversed(encodings)]
        first, second = map(truncate, sides, encodings, side_limits)
        was_truncated = first.was_truncated or second.was_truncated
        self._job.counts.add(was_truncated, "pair[|s]", "[was|were] truncated to lengths.source.")
        return opening, first, second

    def _side_text(self, entry: Entry) -> str:
        return entry_text(entry)


class HeadPairScorer(PairScorer):
    """Gives the two sides to an encoder as a pair of texts. Retrieved pairs vote, and are not part of the input."""

    def inputs(self, items: Sequence[Item[MatchRow]]) -> list[PairInput]:
        return [self._input(item.row) for item in items]

    def _input(self, row: MatchRow) -> PairInput:
        separator = self._generator.traits.pair_separator
        assert separator
        frame = self._tokenizer.source_frame
        opening, first, second = self._parts(row, lambda opening: len(self._ids(opening)) + len(separator))
        start = [*self._ids(opening), *first.ids, *separator]
        shown = [opening, first.text, "".join(map(self._generator.token_text, separator)), second.text]
        was_truncated = first.was_truncated or second.was_truncated
        ids = frame.around([*start, *second.ids])
        return PairInput(ids, one_line(" ".join(shown)), was_truncated, len(frame.before) + len(start))

    def _side_text(self, entry: Entry) -> str:
        """Return a side without its field names, which would be a third of the tokens."""
        return one_line(entry if isinstance(entry, str) else " ; ".join(entry.values()))

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode([text])[0].ids

    def _log_odds(self, inputs: Sequence[PairInput]) -> list[float]:
        head_inputs = [HeadInput(given.ids, given.second) for given in inputs]
        return list(map(float, self._generator.head_scores(head_inputs, self._job)))


class QuestionPairScorer(PairScorer):
    """Asks a model with a decoder whether the sides match, and compares its odds of writing yes and no."""

    def __init__(self, generator: Generator, config: MatchConfig, job: Job) -> None:
        super().__init__(generator, config, job)
        yes, no = (target.ids for target in generator.encoder.targets([config.match.yes_word, config.match.no_word]))
        if yes == no:
            raise GenError("match.yes_word and match.no_word are the same to this tokenizer. Choose other words.")
        # The words are compared at the first token in which they differ.
        branch = next(index for index, (one, other) in enumerate(zip(yes, no, strict=False)) if one != other)
        self._decoder_prefix = (generator.traits.start, *yes[:branch])
        self._yes_no_tokens = [yes[branch], no[branch]]

    def inputs(self, items: Sequence[Item[MatchRow]]) -> list[PairInput]:
        prompts = list(map(self.prompt, items))
        encoded = self._generator.encode([prompt for prompt, _ in prompts], self._job)
        return [
            PairInput(own.ids, own.text, was_truncated or own.was_truncated)
            for own, (_, was_truncated) in zip(encoded, prompts, strict=True)
        ]

    def prompt(self, item: Item[MatchRow]) -> tuple[Prompt, bool]:
        """Return the prompt for a pair, and whether it was truncated."""
        opening, first, second = self._parts(item.row, lambda text: len(self._tokenizer.encode([f"{text} A: B:"])[0]))
        examples = item.row.shown(map(self._example, item.neighbours))
        prompt = Prompt(f"{opening} A: {first.text} B: {second.text}", examples)
        return prompt, first.was_truncated or second.was_truncated

    def _example(self, neighbour: Retrieved) -> str:
        """Return a neighbour as the model sees it. A long pair is truncated, but its label's word is kept."""
        settings = self._config.match
        encoder = self._generator.encoder
        text = f" {one_line(neighbour.target)}"
        word = f" {settings.word(settings.label_of(neighbour))}"
        whole, suffix = self._tokenizer.encode([text, word])
        if len(whole) <= encoder.longest_example:
            return neighbour.target
        self._job.counts.add(1, *EXAMPLES_TRUNCATED)
        return truncate(text, whole, max(encoder.longest_example - len(suffix) - 4, 0)).text + word

    def _log_odds(self, inputs: Sequence[PairInput]) -> list[float]:
        found = dict[int, float]()
        with self._generator.prefix_scorers([given.ids for given in inputs]) as groups:
            for group, scorer in groups:
                prefixes = [(source, *self._decoder_prefix) for source in range(len(group))]
                yes, no = scorer.logits(prefixes, [self._yes_no_tokens] * len(group)).T
                found.update(zip(group, (yes - no).tolist(), strict=True))
                self._job.advance(len(group))
        return [found[index] for index in range(len(inputs))]
