"""Stores a tokenizer so that it opens quickly, and without transformers."""

from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from tokenizers import Tokenizer

from gen.errors import GenError
from templates.text.tokens import SENTINEL, literal_backend

TOKENIZER = "tokenizer.json"
LITERAL_TOKENIZER = "tokenizer-literal.json"  # never reads a text such as `</s>` as a special token


class SpecialTokens(BaseModel):
    """Holds what transformers knows about a tokenizer beside its `tokenizer.json`."""

    unknown: int | None
    ids: dict[str, int]
    chat_template: str = ""

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        ids = {token: tokenizer.convert_tokens_to_ids(token) for token in tokenizer.all_special_tokens}
        return cls(unknown=tokenizer.unk_token_id, ids=ids, chat_template=str(tokenizer.chat_template or ""))


def can_store(tokenizer: Any) -> bool:
    """Return whether a tokenizer can run without transformers. One that is written in Python cannot."""
    return hasattr(tokenizer, "backend_tokenizer")


def store_tokenizer(tokenizer: Any, folder: Path) -> None:
    """Write the two files of a `StoredTokenizer`."""
    whole = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    whole.no_padding()
    whole.no_truncation()
    (folder / TOKENIZER).write_text(whole.to_str(), encoding="utf-8")
    (folder / LITERAL_TOKENIZER).write_text(literal_backend(tokenizer).to_str(), encoding="utf-8")


class StoredTokenizer:
    """Provides the methods of transformers' tokenizer that prompts and hypotheses need.

    A large vocabulary takes most of a second to load. So the second file is opened only when a text is decoded.
    """

    def __init__(self, folder: Path, special: SpecialTokens) -> None:
        self.unk_token_id = special.unknown
        self.all_special_tokens = list(special.ids)
        self.chat_template = special.chat_template
        self.literal_backend = _opened(folder / LITERAL_TOKENIZER)
        self.literal_backend.encode_special_tokens = True
        self._folder = folder
        self._special_texts = {token: text for text, token in special.ids.items()}
        self._special_ids = special.ids

    @cached_property
    def backend_tokenizer(self) -> Tokenizer:
        return _opened(self._folder / TOKENIZER)

    def convert_tokens_to_ids(self, token: str) -> int | None:
        found = self._special_ids.get(token, self.literal_backend.token_to_id(token))
        return self.unk_token_id if found is None else int(found)

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        is_literal = not (SENTINEL.search(text) or any(token in text for token in self.all_special_tokens))
        backend = self.literal_backend if is_literal else self.backend_tokenizer
        return list(backend.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: list[int], *, skip_special_tokens: bool, **_: bool) -> str:
        if not skip_special_tokens and len(ids) == 1 and ids[0] in self._special_texts:
            return self._special_texts[ids[0]]
        return str(self.backend_tokenizer.decode(ids, skip_special_tokens=skip_special_tokens))


def _opened(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # it has no class of its own
        raise GenError(f"cannot open {path} ({error}). Copy its folder again, or delete it from the cache.") from error
