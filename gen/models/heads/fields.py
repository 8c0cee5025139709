"""The head that finds one value for each field of a record."""

import torch
from torch import Tensor

from gen.models.heads.base import HeadBatch, mean_state
from gen.models.heads.spans import SpanHead
from templates.ner.losses import with_label_noise
from templates.ner.window_spans import UNTAUGHT

_INSIDE = 2  # the index of that role in `SpanHead.vectors`
_SMALLEST_LOGIT = -60  # so that its exponential is above 0 in fp32


class FieldHead(SpanHead):
    """Gives (spans, labels): the log-odds that a span is a field's value, against the field being absent.

    Spans are scored as for entities, but here each field chooses one of all the spans, or none. A span of no words
    stands for the whole text. It is scored on the mean of the states, as a text's label is.
    """

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        assert batch.spans is not None
        rows = batch.spans[:, 0]
        is_whole_text = batch.spans[:, 3:] == 0
        of_texts = self.standardised(mean_state(states, batch.attention_mask)) @ self.vectors[:, _INSIDE].T
        return self.logits(states, batch) + is_whole_text * of_texts[rows]

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the summed loss of choosing each field's value.

        The targets are (spans, labels): 1 for a right span, 0 for a wrong one, and `UNTAUGHT` for any other.

        A value may occur several times, and its row does not say which occurrence is meant. So the loss is that of
        choosing any right span.
        """
        assert batch.spans is not None
        logits = self(states, batch)
        odds = logits.clamp(min=_SMALLEST_LOGIT, max=-_SMALLEST_LOGIT).exp()
        sums = odds.new_zeros(len(states), odds.shape[1])
        of_all = sums.index_add(0, batch.spans[:, 0], odds * (targets != UNTAUGHT))
        of_right = sums.index_add(0, batch.spans[:, 0], odds * (targets == 1))
        # With no right span, the right choice is "absent", whose odds are 1.
        log_probs = torch.where(of_right > 0, of_right, 1).log() - of_all.log1p()
        return -with_label_noise(log_probs, noise).sum()
