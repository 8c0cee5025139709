"""Splits a model into the modules that become ONNX files.

docs/export.md describes `model.onnx`, the file of an encoder with a head. A model with a decoder has these files:

`encoder.onnx` takes `input_ids` and `attention_mask`. It joins all rows, with padding, into one sequence of source
tokens. Its outputs `encoded` and `cross_N` are passed to every call of the decoder.

`decoder.onnx` reads nodes. A node is one token of one beam. Each source starts with the token `traits.start` of
`model.json`. The inputs are:

- `tokens` (new nodes): their tokens. Their parents must be decoded already.
- `depths` (all nodes): their positions from 0, with new nodes last.
- `sees` (new nodes, all nodes): true for the node and its ancestors.
- `reads` (new nodes, source tokens): true for its own source, without padding.
- `source_ids`: `input_ids`, flattened.
- `past_N` (1, heads, known nodes, size): the previous call's `present_N`. The first call has zeros for one unseen node
  of depth 0.

Its output `log_probs` (new nodes, columns) scores the next token. For T5 and BART, the columns are the vocabulary. For
the copying decoder, the encoder's `column_tokens` gives each column's token. The probabilities of equal tokens are
added, and the last column is spread evenly over the vocabulary.

`proposer.onnx` is in some `ner` exports. It takes `states` (`encoded` as rows, tokens, width), `attention_mask` and
`spans`, and returns `scores`. Its metadata lists the labels.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache

from gen.decoding.engines.onnx.session import DECODER, ENCODER, HEAD_MODEL, PROPOSER
from gen.decoding.engines.onnx.tracing import Axes, Part
from gen.models.head_arrays import head_arrays
from gen.models.heads import HeadModel, proposer
from gen.models.heads.base import HeadBatch, mean_state
from gen.models.heads.spans import SpanHead
from gen.types import HeadInput
from templates.scoring import families
from templates.scoring.tree import OffersTree

_ROWS = {0: "rows"}
_TOKENS = {0: "rows", 1: "tokens"}
_TEXT_INPUTS = {"input_ids": _TOKENS, "attention_mask": _TOKENS}
_EXAMPLE_LENGTHS = ((7, 5), (21, 30, 12))  # of the rows that are traced, and of those that are checked
_EXAMPLE_IDS = range(5, 9000)  # common tokens, if the vocabulary has so many


def model_parts(model: Any) -> dict[str, Part]:
    """Return the parts that run a whole model, by file name."""
    if isinstance(model, HeadModel):
        return {HEAD_MODEL: _head_part(model)}
    head = getattr(model, proposer.NAME, None)
    return _seq2seq_parts(model) | ({PROPOSER: _proposer_part(head)} if head else {})


def states_part(encoder: Any) -> dict[str, Part]:
    """Return the part that gives the last states of a pretrained encoder."""
    examples = [_example(lengths, encoder) for lengths in _EXAMPLE_LENGTHS]
    return {ENCODER: Part(_States(encoder), _TEXT_INPUTS, {"states": _TOKENS}, examples)}


def _example(lengths: Sequence[int], model: Any = None, separator: int | None = None) -> dict[str, Tensor]:
    """Return a batch of pairs with some spans. The texts of a pair have different lengths in each row."""
    rng = np.random.default_rng(0)
    usable_ids = _EXAMPLE_IDS
    padding = 0
    if model is not None:
        usable_ids = usable_ids[: model.get_input_embeddings().num_embeddings - usable_ids.start]
        padding = model.config.pad_token_id or 0
    inputs = []
    for length in lengths:
        ids = rng.choice(usable_ids, length).tolist()
        ids[-1] = ids[-2] = ids[0]  # some heads look for repeated tokens
        second = length // 2
        if separator is not None:
            ids[second - 1] = separator
        spans = [(first, last, last - first + 1) for first in range(1, 4) for last in range(first, length - 1)]
        inputs.append(HeadInput(ids, second, np.array(spans)))
    return {name: torch.from_numpy(array).long() for name, array in head_arrays(inputs, padding).items()}


class _States(nn.Module):
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:
        return (self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state,)


def _head_part(model: HeadModel) -> Part:
    examples = [_example(lengths, model.encoder, model.config.separator_id) for lengths in _EXAMPLE_LENGTHS]
    inputs: dict[str, Axes] = {**_TEXT_INPUTS, "token_type_ids": _TOKENS}
    scores = _TOKENS if model.config.kind == "answer" else _ROWS
    if isinstance(model.head, SpanHead):
        inputs["spans"] = scores = {0: "spans"}
    return Part(_Scores(model), inputs, {"scores": scores, "embeddings": _ROWS}, examples)


class _Scores(nn.Module):
    def __init__(self, model: HeadModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        batch = HeadBatch(*inputs)
        states = self.model.states(batch)
        head = self.model.head
        scores = _span_log_probs(head, states, batch) if type(head) is SpanHead else head(states, batch)
        return scores, mean_state(states, batch.attention_mask)


def _proposer_part(head: proposer.Proposer) -> Part:
    inputs = {"states": _TOKENS, "attention_mask": _TOKENS, "spans": {0: "spans"}}
    examples = list(map(_example, _EXAMPLE_LENGTHS))
    rng = torch.Generator().manual_seed(0)
    for example in examples:
        noise = torch.randn(*example["input_ids"].shape, len(head.mean), generator=rng)
        example["states"] = (head.mean + head.deviation * noise).detach()
    return Part(_Proposed(head), inputs, {"scores": {0: "spans"}}, examples, {"labels": json.dumps(head.labels)})


class _Proposed(nn.Module):
    def __init__(self, head: SpanHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, states: Tensor, attention_mask: Tensor, spans: Tensor) -> tuple[Tensor]:
        return (_span_log_probs(self.head, states, HeadBatch(attention_mask, attention_mask, spans=spans)),)


def _span_log_probs(head: SpanHead, states: Tensor, batch: HeadBatch) -> Tensor:
    """Compute `SpanHead.forward` with a mask of each span's tokens. Its own list of them would be a loop in ONNX."""
    assert batch.spans is not None
    logits = head.logits(states, batch)
    masses = logits.exp().sum(dim=1, keepdim=True)
    if head.nested:
        return logits - masses.log1p()
    rows, starts, ends, _ = batch.spans.t().unsqueeze(2)
    positions = torch.arange(states.shape[1])
    holds = ((starts <= positions) & (positions <= ends)).float()  # (spans, tokens)
    is_in_row = (rows == torch.arange(states.shape[0])).float()  # (spans, rows)
    log_totals = ((is_in_row * masses).t() @ holds).log1p()  # (rows, tokens)
    means: Tensor = (log_totals[rows[:, 0]] * holds).sum(dim=1, keepdim=True) / (ends - starts + 1)
    return logits - means


def _seq2seq_parts(model: Any) -> dict[str, Part]:
    encoder = _Encoder(model)
    texts = [_example(lengths, model) for lengths in _EXAMPLE_LENGTHS]
    steps = [_example_step(encoder, text, known) for known, text in enumerate(texts, start=2)]
    sources: dict[str, Axes] = {"encoded": {0: "source_tokens"}}
    sources |= {name: {2: "source_tokens"} for name in steps[0] if name.startswith("cross_")}
    past = {name: _cache_axes(name, steps, "known_nodes") for name in steps[0] if name.startswith("past_")}
    present = {name.replace("past_", "present_"): _cache_axes(name, steps, "all_nodes") for name in past}
    nodes: dict[str, Axes] = {
        "tokens": {0: "new_nodes"},
        "depths": {0: "all_nodes"},
        "sees": {0: "new_nodes", 1: "all_nodes"},
        "reads": {0: "new_nodes", 1: "source_tokens"},
        "source_ids": {0: "source_tokens"},
    }
    columns: dict[str, Axes] = {"column_tokens": {0: "columns"}} if isinstance(model, OffersTree) else {}
    outputs = {"log_probs": {0: "new_nodes", 1: "columns"}, **present}
    metadata = {"vocabulary_size": str(model.config.vocab_size)}
    return {
        ENCODER: Part(encoder, _TEXT_INPUTS, sources | columns, texts),
        DECODER: Part(_Decoder(model, len(sources) - 1), nodes | sources | past, outputs, steps, metadata),
    }


def _cache_axes(name: str, steps: Sequence[dict[str, Tensor]], nodes: str) -> Axes:
    """Return the axes of a tensor of the cache. The copying decoder has some with a value for each source token."""
    is_fixed = steps[0][name].shape[3] == steps[1][name].shape[3]
    return {2: nodes} if is_fixed else {2: nodes, 3: "source_tokens"}


def _example_step(encoder: "_Encoder", text: dict[str, Tensor], known: int) -> dict[str, Tensor]:
    """Return the decoder's inputs for one new node for each source, each below the same `known` nodes."""
    source_ids = text["input_ids"].flatten()
    encoded, cache = encoder.primed(text["input_ids"], text["attention_mask"], known)
    rows, length = text["input_ids"].shape
    step = {
        "tokens": text["input_ids"][:, known],
        "depths": torch.arange(known + rows).clamp(max=known),
        "sees": torch.cat([torch.ones(rows, known), torch.eye(rows)], dim=1).bool(),
        "reads": torch.eye(rows).bool().repeat_interleave(length, dim=1) & text["attention_mask"].flatten().bool(),
        "source_ids": source_ids,
        "encoded": encoded,
    }
    for prefix, layers in {"cross": cache.cross_attention_cache, "past": cache.self_attention_cache}.items():
        step |= {f"{prefix}_{number}": tensor for number, tensor in enumerate(_tensors(layers))}
    return step


class _Encoder(nn.Module):
    """Gives the states of all sources end to end, and the keys and values by which the decoder attends to them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        encoded, cache = self.primed(input_ids, attention_mask, nodes=1)
        outputs = (encoded, *_tensors(cache.cross_attention_cache))
        if not isinstance(self.model, OffersTree):
            return outputs
        config = self.model.config  # type: ignore[attr-defined]
        return (*outputs, torch.cat([input_ids.flatten(), torch.tensor(config.own_vocabulary, dtype=torch.long)]))

    def primed(self, input_ids: Tensor, attention_mask: Tensor, nodes: int) -> tuple[Tensor, EncoderDecoderCache]:
        """Encode the sources, and decode a chain of nodes to fill a cache. A graph keeps only what it outputs."""
        states = self.model.get_encoder()(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        encoded = states.flatten(0, 1)
        source_ids = input_ids.flatten()
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        sees = torch.ones(nodes, nodes).tril().bool()
        reads = attention_mask.flatten().bool().expand(nodes, -1)
        _decode(self.model, source_ids[:nodes], torch.arange(nodes), sees, reads, source_ids, encoded, cache)
        return encoded, cache


class _Decoder(nn.Module):
    """Decodes new nodes of a prefix tree, whose parents are in the cache."""

    def __init__(self, model: Any, cross_tensors: int) -> None:
        super().__init__()
        self.model = model
        self._cross_tensors = cross_tensors

    def forward(
        self,
        tokens: Tensor,
        depths: Tensor,
        sees: Tensor,
        reads: Tensor,
        source_ids: Tensor,
        encoded: Tensor,
        *cached: Tensor,
    ) -> tuple[Tensor, ...]:
        cache = EncoderDecoderCache(_cache(cached[self._cross_tensors :]), _cache(cached[: self._cross_tensors]))
        log_probs = _decode(self.model, tokens, depths, sees, reads, source_ids, encoded, cache)
        return (log_probs, *_tensors(cache.self_attention_cache))


def _decode(
    model: Any,
    tokens: Tensor,
    depths: Tensor,
    sees: Tensor,
    reads: Tensor,
    source_ids: Tensor,
    encoded: Tensor,
    cache: EncoderDecoderCache,
) -> Tensor:
    if isinstance(model, OffersTree):  # its last column is a flag for places, which free text does not have
        return model.decode_tree(tokens, depths, sees, encoded, source_ids, reads, cache)[:, :-1]
    deepest: Any = depths.max()  # a tensor, or the graph would keep the example's value
    nodes = families.Nodes(
        tokens[None], depths[None, -tokens.shape[0] :], depths[None], deepest, sees[None], reads[None]
    )
    states = families.decode(model, nodes, encoded[None], cache)[0]
    return families.logits(model, states, None).log_softmax(dim=1)


def _tensors(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _cache(tensors: Sequence[Tensor]) -> DynamicCache:
    cache: Any = DynamicCache()
    for number, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, number)
        # `update` has made copies, which the graph would make at every step.
        cache.layers[number].keys = keys
        cache.layers[number].values = values
    filled: DynamicCache = cache
    return filled
