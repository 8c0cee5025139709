"""Writes a pair as a question, and computes the model's odds that the answer is yes."""

from collections.abc import Sequence

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.io.entries import entry_text
from gen.models.tokenization import EXAMPLES_TRUNCATED, truncate
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.hints import hints
from gen.tasks.match.rows import MatchRow
from gen.types import Item, Prompt, Retrieved
from templates.text.tokens import one_line


class PairScorer:
    """Builds the prompt for a pair, and scores prompts with the model."""

    def __init__(self, generator: Generator, config: MatchConfig, job: Job) -> None:
        self._generator = generator
        self._config = config
        self._tokenizer = generator.encoder.literal
        self._job = job
        self._size = config.lengths.source - self._tokenizer.source_frame.size
        yes, no = (target.ids for target in generator.encoder.targets([config.match.yes_word, config.match.no_word]))
        if yes == no:
            raise GenError("match.yes_word and match.no_word are the same to this tokenizer. Choose other words.")
        # The words are compared at the first token in which they differ.
        branch = next(index for index, (one, other) in enumerate(zip(yes, no, strict=False)) if one != other)
        self._decoder_prefix = (generator.traits.start, *yes[:branch])
        self._yes_no_tokens = [yes[branch], no[branch]]

    def prompt(self, item: Item[MatchRow]) -> tuple[Prompt, bool]:
        """Return the prompt for a pair, and whether it was truncated. The longer side is truncated first."""
        entries = item.row.sides(self._config.match.fields)
        sides = list(map(entry_text, entries))
        encodings = self._tokenizer.encode(sides)
        hinted = hints(entries, encodings, self._tokenizer.unknown_id, self._config)
        opening = " ".join([*self._config.match.question.split(), *hinted])
        pair_tokens = self._size - len(self._tokenizer.encode([f"{opening} A: B:"])[0])
        if pair_tokens < 2:
            raise GenError("the question and its hints leave no room for the pair. Raise lengths.source.")
        side_limits = [max(pair_tokens // 2, pair_tokens - len(other)) for other in reversed(encodings)]
        first, second = map(truncate, sides, encodings, side_limits)
        was_truncated = first.was_truncated or second.was_truncated
        self._job.counts.add(was_truncated, "pair[|s]", "[was|were] truncated to lengths.source.")
        examples = item.row.shown(map(self._example, item.neighbours))
        return Prompt(f"{opening} A: {first.text} B: {second.text}", examples), was_truncated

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

    def log_odds(self, sources: Sequence[Sequence[int]]) -> list[float]:
        """Return the log-odds of yes for each source, at the first token in which the two words differ.

        Equal sources are run only once, because in bf16 their scores would differ between batches.
        """
        found = dict[tuple[int, ...], float]()
        distinct = list(dict.fromkeys(map(tuple, sources)))
        self._job.advance(len(sources) - len(distinct))
        with self._generator.prefix_scorers(distinct) as groups:
            for group, scorer in groups:
                prefixes = [(source, *self._decoder_prefix) for source in range(len(group))]
                yes, no = scorer.logits(prefixes, [self._yes_no_tokens] * len(group)).T
                found.update(zip((distinct[index] for index in group), (yes - no).tolist(), strict=True))
                self._job.advance(len(group))
        return [found[tuple(source)] for source in sources]
