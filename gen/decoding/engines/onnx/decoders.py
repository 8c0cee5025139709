"""Runs a model with an encoder and a decoder on ONNX Runtime.

The decoder reads a prefix tree, as in `templates.scoring.tree`. The beams of a group of sources are the nodes of one
sequence, and masks let a node see only its ancestors and its own source. So no cache is reordered for a beam.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from gen.decoding.engines.base import Beam, Constraint, Engine
from gen.decoding.engines.onnx.beam_search import OTHER_TOKENS, BeamSearch
from gen.decoding.engines.onnx.session import DECODER, ENCODER, Session, open_session
from gen.decoding.settings import CONSTRAINED_BEAMS
from gen.models.backbone import Backbone
from gen.models.head_arrays import head_arrays
from gen.types import HeadInput, Hypothesis
from gen.utils.sequences import in_chunks
from templates.scoring.paths import Prefix, steps_of
from templates.scoring.yielding import yield_point

# Every node pays for attention to all tokens and nodes of its group.
_GROUP_TOKENS = 768
NODES_AT_ONCE = 64
KEPT_NODES = 2048
_NODE_AXIS = 2  # of the decoder's cache
_SMALLEST_PROBABILITY = np.finfo(np.float32).tiny


class SourceGroup:
    """Decodes prefixes for a few sources, and keeps the decoder's cache of them.

    Args:
        encoder: The session of `encoder.onnx`.
        decoder: The session of `decoder.onnx`.
        sources: Their token ids.
        padding: The id that pads a source.
    """

    paths_at_once = 256

    def __init__(self, encoder: Session, decoder: Session, sources: Sequence[list[int]], padding: int) -> None:
        arrays = head_arrays(list(map(HeadInput, sources)), padding)
        self._decoder = decoder
        self._is_token = arrays["attention_mask"]
        self._encoded = encoder.run(arrays) | {"source_ids": arrays["input_ids"].ravel()}
        self._owners = np.where(arrays["attention_mask"], np.arange(len(sources))[:, None], -1).ravel()
        # Node 0 is nobody's ancestor. It is there because the graph cannot read an empty cache.
        sizes = {"known_nodes": 1, "source_tokens": len(self._owners)}
        self._cache: dict[str, np.ndarray] = {
            name: np.zeros([sizes.get(axis, axis) for axis in shape], decoder.types[name])
            for name, shape in decoder.shapes.items()
            if name.startswith("past_")
        }
        self._depths = np.zeros(1, np.int64)
        self._lineages: dict[Prefix, list[int]] = {}  # the nodes from the root to each prefix

    def decode(self, prefixes: Sequence[Prefix]) -> tuple[np.ndarray, np.ndarray]:
        """Add nodes for prefixes whose parents have been decoded.

        Returns:
            The (prefixes, columns) log-probabilities of the next token, and the token of each column.
        """
        known = len(self._depths)
        sees = np.zeros((len(prefixes), known + len(prefixes)), bool)
        for row, prefix in enumerate(prefixes):
            self._lineages[prefix] = [*self._lineages.get(prefix[:-1], ()), known + row]
            sees[row, self._lineages[prefix]] = True
        self._depths = np.append(self._depths, [len(prefix) - 2 for prefix in prefixes])
        nodes = {
            "tokens": np.array([prefix[-1] for prefix in prefixes]),
            "depths": self._depths,
            "sees": sees,
            "reads": np.array([[prefix[0]] for prefix in prefixes]) == self._owners,
        }
        outputs = self._decoder.run(self._encoded | self._cache | nodes)
        self._cache = {name: outputs[name.replace("past_", "present_")] for name in self._cache}
        log_probs = outputs["log_probs"]
        if "column_tokens" in self._encoded:
            return self._by_token(log_probs)
        return log_probs, np.arange(log_probs.shape[1])

    def keep_only(self, prefixes: Sequence[Prefix]) -> None:
        """Forget the nodes that are no ancestors of these decoded prefixes, once they are most of the cache."""
        kept = sorted({0}.union(*(self._lineages[prefix] for prefix in prefixes)))
        if 2 * len(kept) > len(self._depths):
            return
        self._cache = {name: values.take(kept, axis=_NODE_AXIS) for name, values in self._cache.items()}
        self._depths = self._depths[kept]
        self._lineages = {prefix: np.searchsorted(kept, self._lineages[prefix]).tolist() for prefix in prefixes}

    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> list[float]:
        """Return the log-probability of each token after its prefix."""
        return list(self.logits(prefixes, [[token] for token in tokens])[:, 0].tolist())

    def path_log_probs(self, paths: Sequence[Prefix]) -> list[float]:
        """Return the log-probability of every token after the decoder's start, one path after another."""
        return self.log_probs(*steps_of(paths))

    def span_log_probs(self, proposer: Session, spans: np.ndarray) -> np.ndarray:
        """Return (spans, labels): the scores that `proposer.onnx` gives spans of the sources."""
        states = self._encoded["encoded"].reshape(*self._is_token.shape, -1)
        return proposer.run({"states": states, "attention_mask": self._is_token, "spans": spans})["scores"]

    def logits(self, prefixes: Sequence[Prefix], options: Sequence[Sequence[int]]) -> np.ndarray:
        """Return (prefixes, options): the log-probabilities of each prefix's own tokens, padded with minus infinity."""
        rows_of = defaultdict[Prefix, list[int]](list)
        for row, prefix in enumerate(prefixes):
            rows_of[prefix].append(row)
        found = np.full((len(prefixes), max(map(len, options))), -np.inf)
        for level in self._levels(list(rows_of)):
            for chunk in in_chunks(level, NODES_AT_ONCE):
                log_probs, _ = self.decode(chunk)
                for prefix, next_log_probs in zip(chunk, log_probs, strict=True):
                    for row in rows_of.get(prefix, ()):
                        found[row, : len(options[row])] = next_log_probs[list(options[row])]
        return found

    def _levels(self, prefixes: Sequence[Prefix]) -> list[list[Prefix]]:
        """Return the prefixes and their missing ancestors by depth, so that parents come first."""
        if len(self._depths) > KEPT_NODES:
            self.keep_only([prefix[:-1] for prefix in prefixes if prefix[:-1] in self._lineages])
        by_length = defaultdict[int, set[Prefix]](set)
        for prefix in prefixes:
            by_length[len(prefix)].add(prefix)
            while len(prefix := prefix[:-1]) > 1 and prefix not in self._lineages:
                by_length[len(prefix)].add(prefix)
        return [sorted(by_length[length]) for length in sorted(by_length)]

    def _by_token(self, pointer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the copying decoder's distribution over source positions and its own tokens into one over tokens.

        Its last column is shared out among the whole vocabulary. A token that is neither in a source nor the model's
        own has only that share, so it is less likely than any other, and needs no column.
        """
        vocabulary, columns = self._shortlist
        size = int(self._decoder.metadata["vocabulary_size"])
        probabilities = np.exp(pointer)
        sums = np.repeat(probabilities[:, -1:] / size, len(vocabulary), axis=1)
        sums[:, 0] *= size - len(vocabulary) + 1
        tokens = len(self._owners)
        sums[:, columns[tokens:]] += probabilities[:, tokens:-1]
        np.add.at(sums.T, columns[:tokens], probabilities[:, :tokens].T)
        return np.log(sums.clip(min=_SMALLEST_PROBABILITY)), vocabulary

    @cached_property
    def _shortlist(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted tokens that the copying decoder can write, and the column of each entry of its distribution."""
        held = self._encoded["column_tokens"]
        vocabulary = np.union1d(held, [OTHER_TOKENS])
        return vocabulary, np.searchsorted(vocabulary, held)


class OnnxGenerator(Engine):
    """Generates text with a T5, a BART or the copying decoder, also under a constraint.

    Args:
        folder: The converted model.
        backbone: Its tokenizer and traits.
        settings: The keys of transformers' GenerationConfig.
        length_penalty: The user's, for a constrained search. A greedy run's own settings have none.
    """

    operations = frozenset({"generate", "generate_within"})

    def __init__(
        self, folder: Path, backbone: Backbone, settings: Mapping[str, Any], length_penalty: float | None = None
    ) -> None:
        super().__init__(backbone.codec, settings)
        self._encoder = open_session(folder / ENCODER)
        self._decoder = open_session(folder / DECODER)
        self._settings = settings
        self._padding = backbone.traits.pad or 0
        wide = {"num_beams": max(self._width, CONSTRAINED_BEAMS), "length_penalty": length_penalty}
        self._build_wide = partial(OnnxGenerator, folder, backbone, {**settings, **wide, "early_stopping": False})

    def generate_within(
        self, sources: Sequence[list[int]], constraints: Sequence[Constraint]
    ) -> list[list[Hypothesis]]:
        wide = self._wide

        def allows(constraint: Constraint, tokens: list[int]) -> bool:
            return constraint(wide._text(tokens))

        searches = [BeamSearch(wide._settings, partial(allows, constraint)) for constraint in constraints]
        return [list(starmap(wide._hypothesis, beams)) for beams in wide._run(sources, searches)]

    @cached_property
    def _wide(self) -> "OnnxGenerator":
        """This engine with more beams. A narrow search would hold only the starts of texts that are too long."""
        return self._build_wide()

    def _search(self, sources: Sequence[list[int]], count: int) -> list[list[Beam]]:
        return [beams[:count] for beams in self._run(sources, [BeamSearch(self._settings) for _ in sources])]

    def _run(self, sources: Sequence[list[int]], searches: Sequence[BeamSearch]) -> list[list[Beam]]:
        start = self._settings["decoder_start_token_id"]
        for indexes, group in self.groups(sources, max(NODES_AT_ONCE // self._width, 1)):
            members = [searches[index] for index in indexes]
            while prefixes := [
                (source, start, *tokens) for source, search in enumerate(members) for tokens in search.running
            ]:
                group.keep_only([prefix[:-1] for prefix in prefixes if len(prefix) > 2])
                log_probs, vocabulary = group.decode(prefixes)
                ends = np.cumsum([len(search.running) for search in members])
                for search, rows in zip(members, np.split(log_probs, ends[:-1]), strict=True):
                    if len(rows):
                        search.advance(rows, vocabulary)
        return [search.best() for search in searches]

    def groups(self, sources: Sequence[Sequence[int]], most_sources: int) -> Iterator[tuple[list[int], SourceGroup]]:
        """Encode the sources in groups of similar length, and yield each group with the indexes of its sources."""
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        while order:
            yield_point()
            size = min(max(_GROUP_TOKENS // len(sources[order[0]]), 1), most_sources)
            indexes = order[:size]
            order = order[size:]
            members = [list(sources[index]) for index in indexes]
            yield indexes, SourceGroup(self._encoder, self._decoder, members, self._padding)
