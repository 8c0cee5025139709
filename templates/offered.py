"""The tree for a model that decodes one by itself."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor
from transformers import EncoderDecoderCache

from templates.forest import Prefix
from templates.tree import TreeDecoder


@runtime_checkable
class OffersTree(Protocol):
    """Any seq2seq model with these two methods is scored through them. The sources lie end to end, unpadded."""

    def decode_tree(
        self,
        tokens: Tensor,  # (new nodes)
        depths: Tensor,  # (all nodes), the new ones last
        sees: Tensor,  # (new nodes, all nodes): true for the node itself and its ancestors
        encoded: Tensor,  # (source tokens, width), from `get_encoder()`
        source_ids: Tensor,  # (source tokens)
        reads: Tensor,  # (new nodes, source tokens): true for the node's own source
        past: EncoderDecoderCache,  # the model's to fill; its self-attention part is empty when there are no nodes
    ) -> Tensor:
        """One row for each new node, in whatever form `tree_log_probs` takes."""
        ...

    def tree_log_probs(self, states: Tensor, source_ids: Tensor, vocabulary: Tensor | None) -> Tensor:
        """(nodes, tokens): for the sorted tokens of `vocabulary`, or for all, but normalised over all either way."""
        ...


class OfferedDecoder(TreeDecoder):
    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Tensor:
        """The model has normalised them, so the rest of the vocabulary is not needed."""
        return self.logits(prefixes, [[token] for token in tokens])[:, 0]

    def _decode(self, tokens: Tensor, depths: Tensor, sees: Tensor, reads: Tensor) -> Tensor:
        model: OffersTree = self._model
        return model.decode_tree(tokens, depths, sees, self._encoded, self._source_ids, reads, self._cache)

    def _logits(self, states: Tensor, vocabulary: Tensor | None) -> Tensor:
        model: OffersTree = self._model
        return model.tree_log_probs(states, self._source_ids, vocabulary)
