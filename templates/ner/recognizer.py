"""Named entities by scoring templates (Cui et al., Findings of ACL 2021)."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from templates.ner import losses
from templates.ner.choices import Choices
from templates.ner.dictionary import Dictionary
from templates.ner.examples import NerExample, SpanLabels, examples_of, unlabelled_examples
from templates.ner.proposal_search import proposal_floor, proposal_search
from templates.ner.proposals import Proposals, proposer_of
from templates.ner.search import ScoredSpan, exhaustive_search, fast_search, vote
from templates.ner.settings import RecognizerSettings
from templates.ner.spans import BY_TOKENS, CandidateSpans, Entity, LabelledSpan, Naming, VotedSpan, select
from templates.ner.suffixes import Suffixes
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.running import (
    chat_format,
    decoders,
    encoder_batches,
    one_pass_decoder,
    positions,
    predicting,
    start_token,
)
from templates.scoring.tree import Points, encode_rows
from templates.scoring.yielding import yield_point
from templates.text.tokens import LiteralTokenizer
from templates.text.windows import SMALLEST_WINDOW, Splitter

_WRITING_SHARE = 0.125  # of the batches


class _Group(NamedTuple):
    """Windows that have been encoded together."""

    indexes: list[int]
    decoder: PrefixDecoder
    spans: list[CandidateSpans]
    proposals: Proposals | None = None


class Recognizer:
    """Finds named entities by scoring templates such as "Ann is a person entity".

    Args:
        model: an encoder-decoder, a decoder-only model or a copying model.
        tokenizer: its tokenizer.
        labels: the labels, or a mapping from each label to its word in the templates.
        language: picks the word splitting and the default templates.
        window: the most tokens that the model reads at once. A longer text is split, not truncated.
        tree: decode the shared starts of templates once. False is slower, and gives the same scores.
        dictionary: known names, each with its label.
        settings: the other keys of a config's `ner` section, such as `max_words`.

    Example:
        `Recognizer(model, tokenizer, ["PER", "LOC"]).find(["Ann flew to Bangkok."])`
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        labels: Sequence[str] | Mapping[str, str],
        *,
        language: str = "en",
        window: int = 128,
        tree: bool = True,
        dictionary: Iterable[tuple[str, str]] = (),
        **settings: Any,
    ) -> None:
        self.model, self._tree = model, tree
        defaults = dict.fromkeys(("places", "context", "line_breaks"), settings.get("loss") != "paper")
        self._settings = RecognizerSettings.model_validate({"labels": labels, **defaults, **settings}).filled(language)
        self._dictionary = Dictionary(dictionary)
        self._proposer = None if self._settings.proposer is False else proposer_of(model)
        chat = chat_format(model, tokenizer)
        literal = LiteralTokenizer(tokenizer, chat.frames if chat else None)
        literal.check_copies()
        start = chat.start if chat else start_token(model, literal.target_frame.around([]))
        # Most tokenizers have no line break, and every encoder knows its end token as a border.
        line_break = chat.line_break if chat else literal.target_frame.after[0]
        self._sets = [Suffixes(literal, start, each, self._settings.labels) for each in self._settings.templates]
        self._frame = literal.source_frame
        self._naming = _naming(model, literal) if self._settings.places else BY_TOKENS
        size = window - self._frame.size
        if limit := positions(model):
            limit = (limit - chat.size) // 2 if chat else limit  # the window and the template share the positions
            room = limit - max(suffixes.longest for suffixes in self._sets)
            size = min(size, (room - sum(map(len, self._naming.brackets))) // 2 if self._naming.brackets else room)
        if size < SMALLEST_WINDOW:
            raise ValueError(f"a window would hold only {size} tokens. Make it longer, or the templates shorter.")
        self._splitter = Splitter(
            literal,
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
        is_exhaustive = settings.search == "exhaustive"
        with predicting(self.model):
            for group in self._groups([example for _, example in owned], in_one_pass=is_exhaustive):
                search = self._search(group.proposals)
                scored_spans = defaultdict(list)
                for suffixes in self._sets:
                    for scored in search(Choices(group.decoder, group.spans, suffixes), settings):
                        scored_spans[scored.window].append(scored)
                for window, given in scored_spans.items():
                    text_index, _ = owned[group.indexes[window]]
                    found[text_index] += vote(group.spans[window], given, len(self._sets), settings.nested)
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
        return {token for each in self._sets for suffix in each.all for token in each.prefix(0, suffix.tokens)[2:]}

    def loss(self, batch: Sequence[NerExample]) -> Tensor:
        """Compute the training loss.

        Args:
            batch: examples from `lessons`. Negative spans are sampled with `random`, and are fixed outside training.

        Returns:
            The mean loss of the examples.
        """
        settings = self._settings
        terms = list[Tensor]()
        rng = random.Random(random.random() if self.model.training else 0)
        for indexes, decoder, spans, proposals in self._groups(batch, in_one_pass=settings.loss == "paper"):
            choices = Choices(decoder, spans, rng.choice(self._sets))
            labels_of = [SpanLabels(own, batch[index].gold_spans) for own, index in zip(spans, indexes, strict=True)]
            if settings.loss == "paper":
                terms.append(losses.paper_loss(choices, labels_of, settings.negative_ratio, rng))
                continue
            if proposals:
                mistakes = losses.false_proposals(proposals, labels_of, rng)
                terms.append(proposals.loss(settings.unmarked))
            else:
                mistakes = losses.false_starts(choices, labels_of, rng)
            terms.append(losses.choice_loss(choices, labels_of, mistakes, settings.unmarked, rng))
            if self.model.training and rng.random() < _WRITING_SHARE:
                terms[-1] = terms[-1] + losses.writing_loss(choices, labels_of, rng)
        return torch.stack(terms).sum() / len(batch)

    def _search(self, proposals: Proposals | None) -> Callable[[Choices, RecognizerSettings], Iterator[ScoredSpan]]:
        if self._settings.search == "exhaustive":
            return exhaustive_search
        if proposals is None:
            return fast_search
        return partial(proposal_search, proposals=proposals.likely(proposal_floor(self._settings)))

    def _groups(self, batch: Sequence[NerExample], in_one_pass: bool = False) -> Iterator[_Group]:
        """Encode the windows, and yield them in groups of similar length."""
        model = self.model
        max_words = self._settings.max_words
        sources = [self._frame.around(example.window.ids()) for example in batch]

        def candidates(indexes: list[int]) -> list[CandidateSpans]:
            return [
                CandidateSpans(batch[index].window, max_words, self._naming, batch[index].known) for index in indexes
            ]

        if self._proposer is None or in_one_pass:
            for indexes, decoder in decoders(model, sources, self._tree, in_one_pass=in_one_pass):
                yield _Group(indexes, decoder, candidates(indexes))
            return
        for indexes in encoder_batches(model, sources):
            own = [sources[index] for index in indexes]
            states, is_token = encode_rows(model, own)
            examples = [batch[index] for index in indexes]
            proposals = Proposals(self._proposer, examples, states, is_token, max_words, len(self._frame.before))
            yield _Group(indexes, one_pass_decoder(model, own, states, self._tree), candidates(indexes), proposals)


def _naming(model: Any, tokenizer: LiteralTokenizer) -> Naming:
    if isinstance(model, Points):
        return Naming(first_place=model.first_place + len(tokenizer.source_frame.before))
    opening, closing = (tuple(each.ids) for each in tokenizer.encode([" (", ")"]))
    return Naming(brackets=(opening, closing))
