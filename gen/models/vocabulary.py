"""Adds tokens for the characters that a tokenizer lacks or changes, so that decoding gives the text back."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from tokenizers import AddedToken, Tokenizer

from gen.config.schema import Config
from gen.copying import CopyingModel
from gen.models.coverage import MOST_UNKNOWN
from gen.models.tokenization import loses_spaces
from templates.text.tokens import as_general_class, one_line, with_plain_line_breaks

_MULTI_LINE_FRACTION = 0.05
_BRACKETS = {"Ps": "(", "Pe": ")"}  # by Unicode category
# Adam's steps are tiny beside T5's embeddings, so a new one must differ from its lookalike from the start.
_LOOKALIKE_WEIGHT = 0.7
_NOISE_WEIGHT = 0.6
_NOISE_ROWS = 256


def whitespace_for(targets: Iterable[str]) -> str:
    """Return the value of `tokenizer.whitespace` that suits these targets.

    The whitespace of sources costs tokens, so it is kept only if targets often have several lines.
    """
    counts = Counter[str]()
    for target in map(with_plain_line_breaks, targets):
        counts.update(rows=1, spaced=target != one_line(target), lines="\n" in target)
    if counts["lines"] > _MULTI_LINE_FRACTION * counts["rows"]:
        return "keep"
    return "keep_in_targets" if counts["spaced"] else "collapse"


def missing_characters(tokenizer: Any, sources: Iterable[str], targets: Iterable[str]) -> str:
    """Return the characters that need new tokens.

    They are the unknown characters, and those of the targets that the tokenizer changes. The result is empty if the
    data is in a script that the model has never seen, because new tokens would not help there.
    """
    if not hasattr(tokenizer, "backend_tokenizer"):
        return ""
    read = _counts(sources)
    written = _counts(targets)
    round_trips = {character: _round_trip(tokenizer, character) for character in {*read, *written} - {" "}}
    for counts in (read, written):
        unknown = sum(
            count for character, count in counts.items() if _is_of_a_word(character) and round_trips[character] is None
        )
        if unknown > MOST_UNKNOWN * (counts.total() - counts[" "]):
            return ""
    # Lower-casing is no loss, as the model was built for it. A source has whitespace only if the config keeps it.
    lost = (
        character
        for character, decoded in round_trips.items()
        if decoded is None
        or (decoded not in (character, character.lower()) and (character in written or character.isspace()))
    )
    # A WordPiece token that stands alone would split the word that it is in.
    return "".join(
        sorted(
            character for character in lost if not (loses_spaces(tokenizer) and _is_inside_word(tokenizer, character))
        )
    )


def with_characters(tokenizer: Any, config: Config) -> Any:
    """Return the tokenizer with `tokenizer.added_characters`, changed so that it keeps the spaces around them."""
    characters = config.tokenizer.added_characters
    if characters is None or not hasattr(tokenizer, "backend_tokenizer"):
        return tokenizer
    earlier = [token for token in tokenizer.added_tokens_decoder.values() if len(token.content) == 1]
    # A character that the normaliser changes must be found before it.
    tokenizer.add_tokens(
        [AddedToken(character, normalized=_survives_normaliser(tokenizer, character)) for character in characters]
    )
    if not (characters or earlier or config.tokenizer.keeps_whitespace):
        return tokenizer
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    if not (marks := [step for step in _steps(state["pre_tokenizer"]) if step["type"] == "Metaspace"]):
        return tokenizer
    # SentencePiece would start a word after every added token, and drop the spaces around it.
    first = "never" if marks[0]["prepend_scheme"] == "never" else "first"
    kept = [step for step in _steps(state["normalizer"]) if not _drops_spaces(step)]
    state["pre_tokenizer"] = marks[0] | {"prepend_scheme": first}
    state["normalizer"] = {"type": "Sequence", "normalizers": kept}
    backend = Tokenizer.from_str(json.dumps(state))
    if not hasattr(tokenizer, "src_lang"):
        return as_general_class(tokenizer, backend)
    # Only its own class knows the language codes. That forgets this change, so it is made on every load.
    tokenizer.backend_tokenizer.pre_tokenizer = backend.pre_tokenizer
    tokenizer.backend_tokenizer.normalizer = backend.normalizer
    return tokenizer


def add_embeddings(model: Any, tokenizer: Any, characters: str) -> None:
    """Give each added character weights near those of its lookalike. They are the same on every call."""
    new = {
        token: character
        for character in characters
        if (token := tokenizer.convert_tokens_to_ids(character)) >= tokenizer.vocab_size
    }
    if not new:
        return
    if (size := max(new) + 1) > model.get_input_embeddings().weight.shape[0]:
        with torch.random.fork_rng([]):
            if isinstance(model, CopyingModel):
                model.grow_vocabulary(size)
            else:
                _grow_vocabulary(model, size)
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    for table in {layer.weight.data_ptr(): layer.weight.data for layer in layers if layer is not None}.values():
        known = table[: tokenizer.vocab_size]
        # T5's logits lie far below zero, so a row that is shrunk towards zero would outscore real tokens.
        mean = known.mean(dim=0)
        for token, character in new.items():
            likeness = known[_lookalike(tokenizer, character)] - mean
            table[token] = (
                mean + _LOOKALIKE_WEIGHT * likeness + _NOISE_WEIGHT * _noise(known, mean, seed=ord(character))
            )


def _grow_vocabulary(model: Any, size: int) -> None:
    """Add rows to the embeddings and to the output layer, and keep the rows that they have.

    flan-t5 and mT5 have an output layer of their own, but transformers 5 marks every T5 as tied. Resizing then replaces
    that layer with the embeddings.
    """
    output = model.get_output_embeddings()
    is_untied = output is not None and output.weight is not model.get_input_embeddings().weight
    pretrained = output.weight if is_untied else None
    model.resize_token_embeddings(size, mean_resizing=False)
    resized = model.get_output_embeddings()
    if pretrained is not None and resized.weight is model.get_input_embeddings().weight:
        grown = torch.nn.functional.pad(pretrained.detach(), (0, 0, 0, size - len(pretrained)))
        resized.weight = torch.nn.Parameter(grown)


def _noise(rows: torch.Tensor, mean: torch.Tensor, seed: int) -> torch.Tensor:
    """Return a random vector with the rows' covariance, so that it moves a logit no more than real tokens do."""
    generator = torch.Generator().manual_seed(seed)
    sample = rows[torch.randint(len(rows), (_NOISE_ROWS,), generator=generator)] - mean
    weights = torch.randn(_NOISE_ROWS, generator=generator) * _NOISE_ROWS**-0.5
    return torch.matmul(weights.to(sample), sample)


def _counts(texts: Iterable[str]) -> Counter[str]:
    counts = Counter[str]()
    for text in texts:
        counts.update(unicodedata.normalize("NFC", text))
    return counts


def _round_trip(tokenizer: Any, character: str) -> str | None:
    """Return what a character becomes when it is encoded and decoded between two others, or None if unknown."""
    ids = tokenizer.backend_tokenizer.encode(f".{character}.", add_special_tokens=False).ids
    if tokenizer.unk_token_id in ids:
        return None
    text: str = tokenizer.backend_tokenizer.decode(ids).strip()[1:-1]
    return text.strip(" ") if loses_spaces(tokenizer) else text


def _is_of_a_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _is_inside_word(tokenizer: Any, character: str) -> bool:
    """Return whether the tokenizer keeps a character between two letters in one word with them."""
    backend = tokenizer.backend_tokenizer
    text = backend.normalizer.normalize_str(f"a{character}a") if backend.normalizer else f"a{character}a"
    return len(backend.pre_tokenizer.pre_tokenize_str(text)) == 1


def _survives_normaliser(tokenizer: Any, character: str) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return not normalizer or bool(normalizer.normalize_str(character) == character)


def _steps(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Return the steps of a serialised normaliser or pre-tokenizer as a flat list."""
    if not component:
        return []
    parts = component.get("pretokenizers", component.get("normalizers"))
    return [component] if parts is None else [step for part in parts for step in _steps(part)]


def _drops_spaces(step: dict[str, Any]) -> bool:
    return bool(step["type"] == "Strip" or step.get("pattern") == {"Regex": " {2,}"})


def _lookalike(tokenizer: Any, character: str) -> int:
    """Return the id of a similar known character, or else the unknown token's.

    For example, it is that of `6` for `⁶`, of `L` for `Ł` and of `(` for `{`.
    """
    plain = [unicodedata.normalize("NFKD", character)[0], _BRACKETS.get(unicodedata.category(character), "")]
    with suppress(KeyError, ValueError):
        plain.append(unicodedata.lookup(unicodedata.name(character).partition(" WITH ")[0]))
    tokens = (tokenizer.backend_tokenizer.token_to_id(form) for form in plain if form != character)
    known = (token for token in tokens if token is not None and token < tokenizer.vocab_size)
    return next(known, tokenizer.unk_token_id or 0)
