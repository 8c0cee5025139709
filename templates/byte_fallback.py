"""SentencePiece writes a rare character as its bytes. transformers' T5 tokenizer turns that off, and gives `<unk>`."""

import json
from typing import Any

from tokenizers import Tokenizer, decoders
from transformers import TokenizersBackend

_BYTES = frozenset(f"<0x{byte:02X}>" for byte in range(256))
_NEVER = -1000.0  # the score of a byte's piece, so that the text "<0x41>" is not read as an "A"


def with_byte_fallback(tokenizer: Any) -> Any:
    """The same tokenizer if it has lost nothing. Otherwise one of a general class, which stays whole when reloaded."""
    if not isinstance(tokenizer, TokenizersBackend) or tokenizer.backend_tokenizer.token_to_id("<0x00>") is None:
        return tokenizer
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    if state["model"]["type"] != "Unigram" or state["model"]["byte_fallback"]:
        return tokenizer
    pieces = [(piece, _NEVER if piece in _BYTES else score) for piece, score in state["model"]["vocab"]]
    state["model"] |= {"byte_fallback": True, "vocab": pieces}
    backend = Tokenizer.from_str(json.dumps(state))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    backend.decoder = decoders.Sequence(steps)
    return TokenizersBackend(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        model_input_names=tokenizer.model_input_names,
        extra_special_tokens=tokenizer.extra_special_tokens,
        **tokenizer.special_tokens_map,
    )
