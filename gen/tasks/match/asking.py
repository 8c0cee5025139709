"""A pair as a question, and the model's odds that the answer is yes."""

from collections.abc import Sequence

from gen.decoding import Generator
from gen.encoding import SHOWN_TARGETS_CUT, cut
from gen.entries import entry_text
from gen.errors import GenError
from gen.retrieving.rows import Retrieved
from gen.tasks.base import Item, Prompt
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.hints import hints
from gen.tasks.match.rows import Row
from templates.running import decoders, predicting, start_token
from templates.tokens import one_line


class Asker:
    def __init__(self, generator: Generator, config: MatchConfig) -> None:
        self._generator, self._config, self._tokenizer = generator, config, generator.encoder.literal
        self._size = config.lengths.source - self._tokenizer.source_frame.size
        yes, no = (each.ids for each in generator.encoder.targets([config.match.yes_word, config.match.no_word]))
        if yes == no:
            raise GenError("match.yes_word and match.no_word are the same to this tokenizer. Choose other words.")
        fork = next(place for place, (one, other) in enumerate(zip(yes, no, strict=False)) if one != other)
        self._opening, self._options = (start_token(generator.model, yes), *yes[:fork]), [yes[fork], no[fork]]

    def prompt(self, item: Item[Row]) -> Prompt:
        """If the sides do not fit, the longer is cut first."""
        entries = item.row.sides(self._config.match.fields)
        sides = list(map(entry_text, entries))
        encodings = self._tokenizer.encode(sides)
        hinted = hints(entries, encodings, self._tokenizer.unknown_id, self._config)
        opening = " ".join([*self._config.match.question.split(), *hinted])
        room = self._size - len(self._tokenizer.encode([f"{opening} A: B:"])[0])
        if room < 2:
            raise GenError("the question and its hints leave no room for the pair. Raise lengths.source.")
        rooms = [max(room // 2, room - len(other)) for other in reversed(encodings)]
        first, second = map(cut, sides, encodings, rooms)
        self._generator.cuts["pair[ was|s were] cut to lengths.source."] += first.was_cut or second.was_cut
        retrieved = list(map(self._example, item.neighbours))
        examples = retrieved if item.row.examples is None else item.row.examples
        return Prompt(f"{opening} A: {first.text} B: {second.text}", examples)

    def _example(self, neighbour: Retrieved) -> str:
        """A long pair loses its end, and not the word for its label."""
        settings, encoder = self._config.match, self._generator.encoder
        word = f" {settings.word(settings.label_of(neighbour))}"
        whole, ending = self._tokenizer.encode([f" {one_line(neighbour.target)}", word])
        if len(whole) <= encoder.longest_example:
            return neighbour.target
        self._generator.cuts[SHOWN_TARGETS_CUT] += 1
        return (
            cut(f" {one_line(neighbour.target)}", whole, max(encoder.longest_example - len(ending) - 4, 0)).text + word
        )

    def log_odds(self, sources: Sequence[Sequence[int]]) -> list[float]:
        """At the first token where the two words differ. Equal sources are run once: in bf16, batches differ."""
        model, found = self._generator.model, dict[tuple[int, ...], float]()
        distinct = list(dict.fromkeys(map(tuple, sources)))
        self._generator.on_progress(len(sources) - len(distinct))
        with predicting(model):
            for group, decoder in decoders(model, distinct, tree=True):
                prefixes = [(source, *self._opening) for source in range(len(group))]
                yes, no = decoder.logits(prefixes, [self._options] * len(group)).T
                found.update(zip((distinct[each] for each in group), (yes - no).tolist(), strict=True))
                self._generator.on_progress(len(group))
        return [found[tuple(source)] for source in sources]
