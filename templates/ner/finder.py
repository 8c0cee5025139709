"""Finds entities by scoring templates, whatever runs the model. Nothing here imports torch."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from templates.ner.choices import ChoiceDecoder, Choices
from templates.ner.dictionary import Dictionary
from templates.ner.examples import NerExample, examples_of, unlabelled_examples
from templates.ner.proposal_search import proposal_floor, proposal_search
from templates.ner.proposals import Proposals
from templates.ner.search import ScoredSpan, exhaustive_search, fast_search, vote
from templates.ner.settings import RecognizerSettings
from templates.ner.spans import BY_TOKENS, CandidateSpans, Entity, LabelledSpan, Naming, VotedSpan, select
from templates.ner.suffixes import Suffixes
from templates.scoring.yielding import yield_point
from templates.text.chat import ChatFormat
from templates.text.tokens import LiteralTokenizer
from templates.text.windows import SMALLEST_WINDOW, Splitter


class ModelFormat(NamedTuple):
    """Says how a model reads windows and templates."""

    tokenizer: LiteralTokenizer
    start: int  # the token that the decoder reads first
    positions: int | None
    chat: ChatFormat | None = None  # of a decoder-only model
    first_place: int | None = None  # of a model that points


class Group(NamedTuple):
    """Holds windows that have been encoded together."""

    indexes: list[int]
    decoder: ChoiceDecoder
    proposals: Proposals | None = None


class TemplateFinder(ABC):
    """Splits texts into windows, and searches them. A subclass runs the model. `Recognizer` explains the arguments."""

    def __init__(
        self,
        model: ModelFormat,
        labels: Sequence[str] | Mapping[str, str],
        *,
        language: str,
        window: int,
        dictionary: Iterable[tuple[str, str]],
        **settings: Any,
    ) -> None:
        defaults = dict.fromkeys(("places", "context", "line_breaks"), settings.get("loss") != "paper")
        self._settings = RecognizerSettings.model_validate({"labels": labels, **defaults, **settings}).filled(language)
        self._dictionary = Dictionary(dictionary)
        tokenizer = model.tokenizer
        tokenizer.check_copies()
        # Most tokenizers have no line break, and every encoder knows its end token as a border.
        line_break = model.chat.line_break if model.chat else tokenizer.target_frame.after[0]
        self._sets = [Suffixes(tokenizer, model.start, own, self._settings.labels) for own in self._settings.templates]
        self._frame = tokenizer.source_frame
        self._naming = _naming(model) if self._settings.places else BY_TOKENS
        size = window - self._frame.size
        if limit := model.positions:
            if model.chat:  # the window and the template share the positions
                limit = (limit - model.chat.size) // 2
            room = limit - max(suffixes.longest for suffixes in self._sets)
            size = min(size, (room - sum(map(len, self._naming.brackets))) // 2 if self._naming.brackets else room)
        if size < SMALLEST_WINDOW:
            raise ValueError(f"a window would hold only {size} tokens. Make it longer, or the templates shorter.")
        self._splitter = Splitter(
            tokenizer,
            language,
            size,
            self._settings.max_words,
            joins_sentences=bool(self._settings.context),
            line_break=line_break if self._settings.line_breaks else None,
            keeps_added_spaces=self._naming.first_place is None,
            before_batch=yield_point,
        )

    def find(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Find the entities in some texts.

        Args:
            texts: a list of texts of any length.

        Returns:
            For each text, its entities in the order in which they appear.
        """
        if isinstance(texts, str):
            raise TypeError("texts must be a list of strings; put a single text in a list.")
        settings = self._settings
        owned = list(unlabelled_examples(self._splitter, texts, self._dictionary))
        found: list[list[VotedSpan]] = [[] for _ in texts]
        examples = [example for _, example in owned]
        for group in self._groups(examples, self._sources(examples), in_one_pass=settings.search == "exhaustive"):
            spans = self._candidates(examples, group.indexes)
            search = self._search(group.proposals)
            scored_spans = defaultdict(list)
            for suffixes in self._sets:
                for scored in search(Choices(group.decoder, spans, suffixes), settings):
                    scored_spans[scored.window].append(scored)
            for window, given in scored_spans.items():
                text_index, _ = owned[group.indexes[window]]
                found[text_index] += vote(spans[window], given, len(self._sets), settings.nested)
        return [select(text, candidates, settings.nested) for text, candidates in zip(texts, found, strict=True)]

    def lessons(self, text: str, entities: Iterable[tuple[int, int, str]]) -> list[NerExample]:
        """Turn an annotated text into training examples.

        Args:
            text: the text.
            entities: its entities as `(start, end, label)`. Offsets count characters, and the end is exclusive.

        Returns:
            An example for each window of the text, to be given to `loss`.
        """
        gold_spans = [LabelledSpan(*entity) for entity in entities]
        for start, end, label in gold_spans:
            if label not in self._settings.labels:
                raise ValueError(f"the label {label!r} is not one of {', '.join(self._settings.labels)}. Add it.")
            if not 0 <= start < end <= len(text):
                raise ValueError(f"[{start}, {end}) is not a stretch of {text[:40]!r}. Offsets count characters.")
        return list(examples_of(self._splitter, text, gold_spans, list(self._dictionary.hits(text))))

    def template_tokens(self) -> set[int]:
        """Return the tokens of the templates and label words, which the model must write without copying them."""
        return {token for own in self._sets for suffix in own.all for token in own.prefix(0, suffix.tokens)[2:]}

    @abstractmethod
    def _groups(self, examples: Sequence[NerExample], sources: list[list[int]], in_one_pass: bool) -> Iterator[Group]:
        """Encode the windows, and yield them in groups. With `in_one_pass`, every span will be scored at once."""

    def _sources(self, examples: Sequence[NerExample]) -> list[list[int]]:
        return [self._frame.around(example.window.ids()) for example in examples]

    def _candidates(self, examples: Sequence[NerExample], indexes: Sequence[int]) -> list[CandidateSpans]:
        own = (examples[index] for index in indexes)
        return [
            CandidateSpans(example.window, self._settings.max_words, self._naming, example.known) for example in own
        ]

    def _search(self, proposals: Proposals | None) -> Callable[[Choices, RecognizerSettings], Iterator[ScoredSpan]]:
        if self._settings.search == "exhaustive":
            return exhaustive_search
        if proposals is None:
            return fast_search
        return partial(proposal_search, proposals=proposals.likely(proposal_floor(self._settings)))


def _naming(model: ModelFormat) -> Naming:
    """Return how this model tells apart several occurrences of the same words."""
    if model.first_place is not None:
        return Naming(first_place=model.first_place + len(model.tokenizer.source_frame.before))
    opening, closing = (tuple(encoding.ids) for encoding in model.tokenizer.encode([" (", ")"]))
    return Naming(brackets=(opening, closing))
