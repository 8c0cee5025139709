"""Joins an encoder and the copying decoder into a transformers model."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, nll_loss
from transformers import AutoModel, DynamicCache, EncoderDecoderCache, GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from gen.copying.config import CopyingConfig
from gen.copying.decoder import PointerDecoder, PointerNodes, token_log_probs
from gen.copying.standardisation import Standardisation
from templates.scoring.device import to_device

_IGNORED = -100
_USUAL_POSITIONS = 512  # for an encoder whose positions are relative and have no limit, such as Funnel
# Its name differs between the versions of transformers that we support, so `forward` takes both.
_CACHE = "cache" if "cache" in Seq2SeqLMOutput.__annotations__ else "past_key_values"


def usable_positions(encoder: PreTrainedModel) -> int:
    """Return how many tokens an encoder can read. RoBERTa numbers its positions from after the padding token."""
    unused = getattr(getattr(encoder, "embeddings", None), "padding_idx", -1) + 1
    return int(getattr(encoder.config, "max_position_embeddings", _USUAL_POSITIONS) - unused)


def without_pooler(encoder: Any) -> Any:
    """Remove an encoder's pooler, which would get no gradient, and return the encoder."""
    if hasattr(encoder, "pooler"):
        encoder.pooler = None
    return encoder


@dataclass
class EncodedSource(BaseModelOutput):
    """Holds the encoder's output and the source's ids, because `generate` passes nothing else to the decoder."""

    ids: Tensor | None = None


class SourceEncoder(nn.Module):
    """Runs the encoder, and prepares its states for the decoder. It has no weights of its own."""

    def __init__(self, encoder: PreTrainedModel, decoder: PointerDecoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.standardise = decoder.standardise
        self.exact_match = decoder.echoes
        self.projection = decoder.source

    def gradient_checkpointing_enable(self, **settings: Any) -> None:
        self.encoder.gradient_checkpointing_enable(**settings)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> EncodedSource:
        states = self.standardise(self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state)
        if self.exact_match is not None:
            is_token = torch.ones_like(input_ids) if attention_mask is None else attention_mask
            states = self.exact_match(states, input_ids, is_token.bool())
        return EncodedSource(last_hidden_state=self.projection(states), ids=input_ids)


class CopyingModel(PreTrainedModel, GenerationMixin):
    """Combines any encoder with a pointer decoder. Its logits are log-probabilities.

    Example:
        `CopyingModel.from_encoder(AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name))`
    """

    config: CopyingConfig
    _supports_sdpa = True

    def __init__(self, config: CopyingConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.encoder: Any = without_pooler(encoder or AutoModel.from_config(config.encoder))
        self.decoder = PointerDecoder(config, self.get_input_embeddings().embedding_dim)
        self.post_init()  # type: ignore[no-untyped-call]

    @classmethod
    def from_encoder(cls, encoder: PreTrainedModel, tokenizer: Any, **sizes: Any) -> Self:
        """Give an encoder a new decoder, which starts and stops with the token that ends a text, as BART's does.

        Args:
            encoder: a pretrained encoder such as BERT.
            tokenizer: its tokenizer.
            sizes: settings of `CopyingConfig`, such as `width` and `layers`.

        Returns:
            The whole model. Its decoder must be trained before it can predict.
        """
        # If it started with the first token of a target, its first two steps would look alike.
        last = tokenizer("")["input_ids"][-1]
        config = CopyingConfig(
            encoder.config,
            max_position_embeddings=usable_positions(encoder),
            decoder_start_token_id=last,
            eos_token_id=last,
            pad_token_id=tokenizer.pad_token_id,
            # Left out, this would be unset in the encoder too, which then ignores its attention mask.
            attn_implementation=encoder.config._attn_implementation,
            reads_spans=True,
            **sizes,
        )
        return cls(config, encoder)

    def extend_vocabulary(self, tokens: Iterable[int]) -> None:
        """Let the model learn to write these tokens where the source lacks them."""
        self.config.own_vocabulary = sorted({*self.config.own_vocabulary, *tokens})

    @property
    def first_place(self) -> int:
        """The id that stands for the source's first position. See `templates.scoring.tree.Points`."""
        return int(self.decoder.bias.num_embeddings)

    def grow_vocabulary(self, size: int) -> None:
        """Make room for tokens that were added to the tokenizer."""
        self.encoder.resize_token_embeddings(size, mean_resizing=False)
        bias = nn.functional.pad(self.decoder.bias.weight.data, (0, 0, 0, size - self.config.vocab_size))
        self.decoder.bias = nn.Embedding.from_pretrained(bias, freeze=False)
        self.config.vocab_size = self.config.encoder.vocab_size = size

    @torch.no_grad()
    def fit_standardisation(self, sources: Iterable[list[int]]) -> None:
        """Compute the statistics of the encoder's states. Call this before a new decoder is trained."""
        if isinstance(self.decoder.standardise, Standardisation):
            was_training = self.encoder.training
            states = [
                self.encoder.eval()(torch.tensor([ids], device=self.device)).last_hidden_state[0] for ids in sources
            ]
            self.decoder.standardise.fit(torch.cat(states))
            self.encoder.train(was_training)

    def get_encoder(self, modality: str | None = None) -> SourceEncoder:
        return SourceEncoder(self.encoder, self.decoder)

    def get_input_embeddings(self) -> Any:
        return self.encoder.get_input_embeddings()

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        shifted = nn.functional.pad(labels, (1, -1), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == _IGNORED, self.config.pad_token_id)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: Any = None,
        cache: EncoderDecoderCache | None = None,
        past_key_values: EncoderDecoderCache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        places: bool = False,
        **_: Any,
    ) -> Seq2SeqLMOutput:
        if decoder_input_ids is None:
            if labels is None:
                raise ValueError("give decoder_input_ids or labels.")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        source = encoder_outputs or self.get_encoder()(input_ids, attention_mask)
        given = past_key_values if cache is None else cache
        past = EncoderDecoderCache(DynamicCache(), DynamicCache()) if given is None else given
        known = past.get_seq_length()
        depths = torch.arange(known + decoder_input_ids.shape[1], device=self.device)
        is_token = torch.ones_like(source.ids) if attention_mask is None else attention_mask
        nodes = PointerNodes(decoder_input_ids, depths, depths[known:, None] >= depths, is_token[:, None].bool())
        pointer = self._pointer_log_probs(nodes, source.last_hidden_state, source.ids, past)
        logits: Any = self._by_token(pointer, source.ids, None)
        if places:
            logits = torch.cat([logits, pointer[..., : source.ids.shape[1]]], dim=2)
        loss: Any = None if labels is None else nll_loss(logits.flatten(0, 1), labels.flatten(), ignore_index=_IGNORED)
        kept: dict[str, Any] = {_CACHE: past} if use_cache else {}
        return Seq2SeqLMOutput(loss=loss, logits=logits, **kept)

    def decode_tree(
        self,
        tokens: Tensor,
        depths: Tensor,
        sees: Tensor,
        encoded: Tensor,
        source_ids: Tensor,
        reads: Tensor,
        past: EncoderDecoderCache,
    ) -> Tensor:
        """Return each node's pointer distribution. This and `tree_log_probs` implement `templates.OffersTree`."""
        nodes = PointerNodes(tokens[None], depths, sees, reads[None])
        return self._pointer_log_probs(nodes, encoded[None], source_ids[None], past)[0]

    def tree_log_probs(self, states: Tensor, source_ids: Tensor, vocabulary: Tensor | None) -> Tensor:
        if vocabulary is None:
            return self._by_token(states[None], source_ids[None], None)[0]
        pointer = states[:, : len(source_ids)]
        starts = pointer.isfinite().int().argmax(dim=1, keepdim=True)  # of each node's own source
        places = pointer.gather(1, (starts + vocabulary - self.first_place).clamp(0, len(source_ids) - 1))
        return places.where(
            vocabulary >= self.first_place, self._by_token(states[None], source_ids[None], vocabulary)[0]
        )

    def _pointer_log_probs(
        self, nodes: PointerNodes, source: Tensor, source_ids: Tensor, past: EncoderDecoderCache
    ) -> Tensor:
        """Return one log-softmax over the source's positions, the model's own tokens and all other tokens.

        One more column is appended, which is 1 if the node's prefix contains a place.
        """
        states, copied, points = self.decoder(nodes, self._embed(nodes.tokens), source, source_ids, past)
        logits = torch.cat([copied, self.decoder.own_logits(states, *self._own_embedded())], dim=2)
        return torch.cat([logits.log_softmax(dim=2), points], dim=2)

    def _by_token(self, pointer: Tensor, source_ids: Tensor, wanted: Tensor | None) -> Tensor:
        """Turn pointer distributions into log-probabilities of tokens. Nothing is copied after a place."""
        held = torch.cat([source_ids, self._own_tokens().expand(len(source_ids), -1)], dim=1)
        is_source = torch.arange(held.shape[1] + 1, device=self.device) < source_ids.shape[1]
        pointer = pointer[..., :-1].masked_fill(pointer[..., -1:].bool() & is_source, -torch.inf)
        return token_log_probs(pointer, held, wanted, self.config.vocab_size)

    def _embed(self, tokens: Tensor) -> Tensor:
        """Return the tokens' embeddings. A place gets zeros, because its match tells the decoder what is there."""
        embedded = self.get_input_embeddings()(tokens.clamp(max=self.first_place - 1))
        return layer_norm(embedded, embedded.shape[-1:]) * (tokens < self.first_place)[..., None]

    def _own_embedded(self) -> tuple[Tensor, Tensor]:
        return (own := self._own_tokens()), self._embed(own)

    def _own_tokens(self) -> Tensor:
        return to_device(self.config.own_vocabulary, self.device)


class ShortlistModel(CopyingModel):
    """Runs a copying model on a shortlist of the vocabulary.

    Its ids are indexes into `tokens`, and one more id stands for all other tokens.

    It serves one search. What it computes from the sources is kept for all steps, and shared among the beams.

    Args:
        whole: the model.
        tokens: the sorted shortlist, with all tokens of the sources and the model's own.
        beams: the number of beams for each source.
    """

    def __init__(self, whole: CopyingModel, tokens: Tensor, beams: int) -> None:
        config = copy(whole.config)
        config.vocab_size = len(tokens) + 1
        PreTrainedModel.__init__(self, config)
        self.encoder = whole.encoder
        self.decoder = whole.decoder
        self._whole = whole
        self._tokens = tokens
        with torch.no_grad():
            self._own = whole._own_embedded()
        self._own_columns = torch.searchsorted(tokens, self._own[0].long())
        self._beams = beams
        # `generate` would copy its own cache of the sources at every step, to follow the order of the beams.
        self._source_cache = DynamicCache()

    def _own_embedded(self) -> tuple[Tensor, Tensor]:
        return self._own

    def _pointer_log_probs(
        self, nodes: PointerNodes, source: Tensor, source_ids: Tensor, past: EncoderDecoderCache
    ) -> Tensor:
        # A beam that has no choice left is filled with any place, and never wins.
        tokens = self._tokens[nodes.tokens.clamp(max=len(self._tokens) - 1)]
        shared = EncoderDecoderCache(past.self_attention_cache, self._source_cache)
        return super()._pointer_log_probs(nodes._replace(tokens=tokens), source[:: self._beams], source_ids, shared)

    def _by_token(self, pointer: Tensor, source_ids: Tensor, wanted: Tensor | None) -> Tensor:
        """Add up the probabilities of each token. A search needs no gradient, so plain sums are precise enough."""
        length = source_ids.shape[1]
        copied, own, other = pointer[..., :-1].exp().split([length, len(self._own_columns), 1], dim=2)
        floor = other / self._whole.config.vocab_size
        sums = floor.repeat(1, 1, len(self._tokens) + 1)
        sums[..., -1:] *= self._whole.config.vocab_size - len(self._tokens)
        sums.scatter_add_(2, torch.searchsorted(self._tokens, source_ids)[:, None].expand_as(copied), copied)
        sums.scatter_add_(2, self._own_columns.expand_as(own), own)
        return sums.log_()
