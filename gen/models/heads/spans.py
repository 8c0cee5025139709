"""The head that scores every span of a text with every label.

Each token gets five scores for each label: as the first token of a span, as its last, inside it, just before it and
just after it. Their sums score every span in one pass.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from gen.models.heads.base import Head, HeadBatch
from gen.models.heads.config import HeadConfig
from templates.ner.losses import with_label_noise
from templates.ner.window_spans import UNTAUGHT

_ROLES = 5  # first, last, inside, before, after
_ROLES_WITHIN = 3
_LENGTHS = 16  # longer spans share the last bias
_FIRST_BIAS = -4.0  # most spans are no entity
_WORD_WEIGHT = 0.05  # of a label's words, in its first vectors
_LARGEST_LOGIT = 60  # so that sums of exponentials stay within fp32


class SpanHead(Head):
    """Gives (spans, labels): the log-probability that a span is an entity with each label.

    A linear layer scores each token for each label in five roles: as a span's first token, as its last, inside it,
    just before it and just after it. A span's logit is the sum over those roles.

    Each token chooses among all spans that hold it, and "no entity", whose logit is 0. So a span with a wrong edge
    only has to lose to the right one. If it had to lose to "no entity", a model with few rows would find little.
    With `nested`, overlapping spans do not compete, and each span chooses for itself.
    """

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config.encoder.hidden_size)
        self.nested = config.nested
        self.vectors = nn.Parameter(torch.zeros(len(config.labels), _ROLES, config.encoder.hidden_size))
        self.length_bias = nn.Parameter(torch.full((len(config.labels), _LENGTHS), _FIRST_BIAS))

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        logits = self.logits(states, batch)
        choices = _Choices(batch, self.nested)
        return logits - choices.mean_by_span(choices.log_totals(logits))[:, None]

    def logits(self, states: Tensor, batch: HeadBatch) -> Tensor:
        """Return (spans, labels), before they are normalised."""
        assert batch.spans is not None
        rows, starts, ends, words = batch.spans.T
        by_role = torch.einsum("btw,lrw->rbtl", self.standardised(states), self.vectors)
        first, last, inside, before, after = by_role * batch.attention_mask[..., None]
        opening = first + pad(before, (0, 0, 1, -1))
        closing = last + pad(after, (0, 0, -1, 1))
        totals = inside.cumsum(dim=1)
        pooled = (totals[rows, ends] - (totals - inside)[rows, starts]) / (ends - starts + 1).sqrt()[:, None]
        logits: Tensor = opening[rows, starts] + closing[rows, ends] + pooled
        return (logits + self.length_bias.T[words.clamp(max=_LENGTHS) - 1]).clamp(max=_LARGEST_LOGIT)

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the summed loss. A target is 0 for a span that is no entity, and otherwise its label's index + 1.

        `noise` is the fraction of the entities that were left unmarked. With it, the loss of unmarked text has an
        upper limit, so the model does not unlearn an entity that it is confident of.
        """
        logits = self.logits(states, batch)
        choices = _Choices(batch, self.nested)
        log_totals = choices.log_totals(logits.masked_fill(targets[:, None] == UNTAUGHT, -torch.inf))
        is_entity = targets > 0
        gold_logits = logits.gather(1, (targets[:, None] - 1).clamp(min=0))[:, 0]
        of_entities = (choices.mean_by_span(log_totals) - gold_logits) * is_entity
        no_entity = with_label_noise(-log_totals, noise)
        return of_entities.sum() - (no_entity * (choices.sum_by_choice(is_entity.float()) == 0)).sum()

    def relabel(self, earlier: Sequence[str], labels: Sequence[str], word_embeddings: Tensor) -> None:
        """Keep the weights of the labels that stay. A new label starts from the embedding of its words."""
        directions = _WORD_WEIGHT * normalize(word_embeddings - word_embeddings.mean(dim=0))
        vectors = self.vectors.new_zeros(len(labels), *self.vectors.shape[1:])
        vectors[:, :_ROLES_WITHIN] = directions[:, None]
        length_bias = self.length_bias.new_full((len(labels), _LENGTHS), _FIRST_BIAS)
        kept = [index for index, label in enumerate(labels) if label in earlier]
        earlier_indexes = [earlier.index(labels[index]) for index in kept]
        vectors[kept] = self.vectors.data[earlier_indexes]
        length_bias[kept] = self.length_bias.data[earlier_indexes]
        self.vectors = nn.Parameter(vectors)
        self.length_bias = nn.Parameter(length_bias)


class _Choices:
    """Says which spans compete in each softmax of a batch. There is one for each token, or for each span."""

    def __init__(self, batch: HeadBatch, by_span: bool) -> None:
        assert batch.spans is not None
        rows, starts, ends, _ = batch.spans.T
        self._sizes = torch.ones_like(rows) if by_span else ends - starts + 1
        # These two have an item for each pair of a choice and one of its options.
        self._spans = torch.repeat_interleave(self._sizes)
        self._choices = self._spans
        self._count = len(rows)
        if not by_span:
            firsts = rows * batch.input_ids.shape[1] + starts - (self._sizes.cumsum(dim=0) - self._sizes)
            self._choices = firsts[self._spans] + torch.arange(len(self._spans), device=rows.device)
            self._count = batch.input_ids.numel()

    def log_totals(self, logits: Tensor) -> Tensor:
        """Return the log of each choice's softmax denominator."""
        return self.sum_by_choice(logits.exp().sum(dim=1)).log1p()

    def sum_by_choice(self, of_spans: Tensor) -> Tensor:
        return of_spans.new_zeros(self._count).index_add(0, self._choices, of_spans[self._spans])

    def mean_by_span(self, of_choices: Tensor) -> Tensor:
        totals = of_choices.new_zeros(len(self._sizes)).index_add(0, self._spans, of_choices[self._choices])
        return totals / self._sizes
