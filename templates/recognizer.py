"""Named entities by scoring templates (Cui et al., Findings of ACL 2021)."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, TokenizersBackend

from templates import losses
from templates.choices import Choices
from templates.decoder import Decoder
from templates.endings import Endings
from templates.entities import Entity, Mark
from templates.exhaustive import exhaustive_search
from templates.fast import fast_search
from templates.lessons import Answers, Lesson, lessons
from templates.running import decoders, positions, predicting, start_token
from templates.selection import Found, select, vote
from templates.settings import Settings
from templates.spans import Spans
from templates.tokens import LiteralTokenizer
from templates.windows import Splitter, Window

_SEARCHES = {"fast": fast_search, "exhaustive": exhaustive_search}
_WRITING_SHARE = 0.125  # of the batches
_SMALLEST_WINDOW = 8


class Recognizer:
    """`labels` is a list, or a mapping to their words. `window` counts tokens, and `settings` are those of `ner:`."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: TokenizersBackend,
        labels: Sequence[str] | Mapping[str, str],
        *,
        language: str = "en",
        window: int = 128,
        tree: bool = True,
        **settings: Any,
    ) -> None:
        self.model, self._tree = model, tree
        self._settings = Settings.model_validate({"labels": labels, **settings}).filled(language)
        literal = LiteralTokenizer(tokenizer)
        start = start_token(model, literal.target_frame.around([]))
        self._sets = [Endings(literal, start, each, self._settings.labels) for each in self._settings.templates]
        self._frame = literal.source_frame
        size = window - self._frame.size
        if limit := positions(model):
            size = min(size, limit - max(endings.longest for endings in self._sets))
        if size < _SMALLEST_WINDOW:
            raise ValueError(f"a window would hold only {size} tokens. Make it longer, or the templates shorter.")
        self._splitter = Splitter(literal, language, size, self._settings.max_words)

    def find(self, texts: Sequence[str]) -> list[list[Entity]]:
        """The entities of each text, in their order."""
        if isinstance(texts, str):
            raise TypeError("texts must be a list of strings; put a single text in a list.")
        settings, search = self._settings, _SEARCHES[self._settings.search]
        owned = [(number, window) for number, text in enumerate(texts) for window in self._splitter.windows(text)]
        found: list[list[Found]] = [[] for _ in texts]
        with predicting(self.model):
            for group, decoder, spans in self._groups([window for _, window in owned]):
                verdicts = defaultdict(list)
                for endings in self._sets:
                    for verdict in search(Choices(decoder, spans, endings), settings):
                        verdicts[verdict.window].append(verdict)
                for window, given in verdicts.items():
                    found[owned[group[window]][0]] += vote(spans[window], given, len(self._sets), settings.nested)
        return [select(text, candidates, settings.nested) for text, candidates in zip(texts, found, strict=True)]

    def lessons(self, text: str, entities: Iterable[tuple[int, int, str]]) -> list[Lesson]:
        """The training examples of a text whose entities are `(start, end, label)`: one for each window."""
        marks = [Mark(*entity) for entity in entities]
        for start, end, label in marks:
            if label not in self._settings.labels:
                raise ValueError(f"the label {label!r} is not one of {', '.join(self._settings.labels)}. Add it.")
            if not 0 <= start < end <= len(text):
                raise ValueError(f"[{start}, {end}) is not a stretch of {text[:40]!r}. Offsets count characters.")
        return list(lessons(self._splitter, text, marks))

    def template_tokens(self) -> set[int]:
        """The tokens of the templates and label words, which the model must write without finding them in a text."""
        return {token for each in self._sets for ending in each.all for token in each.prefix(0, ending.tokens)[2:]}

    def loss(self, batch: Sequence[Lesson]) -> Tensor:
        """The mean loss of some lessons. Negatives follow `random.seed`, and are fixed if the model is not training."""
        settings, terms = self._settings, list[Tensor]()
        chance = random.Random(random.random() if self.model.training else 0)
        for group, decoder, spans in self._groups([lesson.window for lesson in batch]):
            choices = Choices(decoder, spans, chance.choice(self._sets))
            answers = [Answers(each, batch[position].marks) for each, position in zip(spans, group, strict=True)]
            if settings.loss == "paper":
                terms.append(losses.paper_loss(choices, answers, settings.negative_ratio, chance))
            else:
                terms.append(losses.choice_loss(choices, answers, settings.unmarked, chance))
                if self.model.training and chance.random() < _WRITING_SHARE:
                    terms[-1] = terms[-1] + losses.writing_loss(choices, answers, chance)
        return torch.stack(terms).sum() / len(batch)

    def _groups(self, windows: Sequence[Window]) -> Iterator[tuple[list[int], Decoder, list[Spans]]]:
        sources = [self._frame.around(window.ids()) for window in windows]
        for group, decoder in decoders(self.model, sources, self._tree):
            yield group, decoder, [Spans(windows[position], self._settings.max_words) for position in group]
