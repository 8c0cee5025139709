"""Finds named entities by scoring templates with a torch model (Cui et al., Findings of ACL 2021)."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from templates.ner import losses
from templates.ner.choices import Choices
from templates.ner.examples import NerExample, SpanLabels
from templates.ner.finder import Group, ModelFormat, TemplateFinder
from templates.ner.proposals import Proposals
from templates.ner.spans import Entity
from templates.scoring import running
from templates.scoring.device import to_device
from templates.scoring.tree import Points, encode_rows
from templates.text.tokens import LiteralTokenizer

_WRITING_FRACTION = 0.125  # of the batches


class SpanProposer(Protocol):
    """Scores every span and label at once. A model that has such a part holds it as `span_proposer`.

    Its methods take the two results of `encode_rows`, and `Proposals.spans`.
    """

    labels: list[str]

    def log_probs(self, states: Tensor, is_token: Tensor, spans: Tensor) -> Tensor:
        """Return (spans, labels): the log-probability that a span is an entity with each label."""

    def span_loss(self, states: Tensor, is_token: Tensor, spans: Tensor, targets: Tensor, unmarked: float) -> Tensor:
        """Return the summed loss. `WindowSpans.targets` explains the targets."""


class Recognizer(TemplateFinder):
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
        self.model = model
        self._tree = tree
        chat = running.chat_format(model, tokenizer)
        literal = LiteralTokenizer(tokenizer, chat.frames if chat else None)
        start = chat.start if chat else running.start_token(model, literal.target_frame.around([]))
        first_place = model.first_place if isinstance(model, Points) else None
        model_format = ModelFormat(literal, start, running.positions(model), chat, first_place)
        super().__init__(model_format, labels, language=language, window=window, dictionary=dictionary, **settings)

    def find(self, texts: Sequence[str]) -> list[list[Entity]]:
        with running.predicting(self.model):
            return super().find(texts)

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
        for indexes, decoder, proposals in self._groups(batch, self._sources(batch), settings.loss == "paper"):
            spans = self._candidates(batch, indexes)
            choices = Choices(decoder, spans, rng.choice(self._sets))
            labels_of = [SpanLabels(own, batch[index].gold_spans) for own, index in zip(spans, indexes, strict=True)]
            if settings.loss == "paper":
                terms.append(losses.paper_loss(choices, labels_of, settings.negative_ratio, rng))
                continue
            if isinstance(proposals, _ModelProposals):
                mistakes = losses.false_proposals(proposals, labels_of, rng)
                terms.append(proposals.loss(settings.unmarked))
            else:
                mistakes = losses.false_starts(choices, labels_of, rng)
            terms.append(losses.choice_loss(choices, labels_of, mistakes, settings.unmarked, rng))
            if self.model.training and rng.random() < _WRITING_FRACTION:
                terms[-1] = terms[-1] + losses.writing_loss(choices, labels_of, rng)
        return torch.stack(terms).sum() / len(batch)

    def _groups(self, examples: Sequence[NerExample], sources: list[list[int]], in_one_pass: bool) -> Iterator[Group]:
        model = self.model
        proposer = getattr(model, "span_proposer", None)
        if proposer is None or self._settings.proposer is False or in_one_pass:
            for indexes, decoder in running.decoders(model, sources, self._tree, in_one_pass=in_one_pass):
                yield Group(indexes, decoder)
            return
        for indexes in running.encoder_batches(model, sources):
            own_sources = [sources[index] for index in indexes]
            own_examples = [examples[index] for index in indexes]
            encoded = encode_rows(model, own_sources)
            decoder = running.one_pass_decoder(model, own_sources, encoded[0], self._tree)
            opening = len(self._frame.before)
            yield Group(
                indexes, decoder, _ModelProposals(proposer, encoded, own_examples, self._settings.max_words, opening)
            )


class _ModelProposals(Proposals):
    """Holds the proposals of a torch model, and gives their training loss."""

    def __init__(
        self,
        proposer: SpanProposer,
        encoded: tuple[Tensor, Tensor],
        examples: Sequence[NerExample],
        max_words: int,
        opening: int,
    ) -> None:
        self._proposer = proposer
        self._encoded = encoded
        with torch.no_grad():
            super().__init__(examples, max_words, opening, proposer.labels, self._log_probs)

    def loss(self, unmarked: float) -> Tensor:
        """Return the proposer's summed loss on the windows' gold entities."""
        spans, targets = map(self._tensor, (self.spans, self.targets()))
        return self._proposer.span_loss(*self._encoded, spans, targets, unmarked)

    def _log_probs(self, spans: np.ndarray) -> Tensor:
        return self._proposer.log_probs(*self._encoded, self._tensor(spans))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_device(values, self._encoded[0].device)
