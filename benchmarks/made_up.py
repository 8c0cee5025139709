"""Random models and rows of made-up words, for measurements that need no download and no training."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from random import Random
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoModelForSeq2SeqLM, PreTrainedConfig, PreTrainedTokenizerFast, set_seed

_SYLLABLES = [first + second for first, second in product("bdfghklmnprstvz", "aeiou")]
WORDS = ["".join(each) for each in islice(product(_SYLLABLES, repeat=3), 0, None, 211)]
_FIXED = ["<pad>", "</s>", "<unk>", "▁yes", "▁no", "▁", *map(chr, range(33, 127))]


def save_model(config: PreTrainedConfig, folder: Path) -> str:
    """Its vocabulary is `WORDS` and letters, filled up with tokens that no text has."""
    pieces = [*_FIXED, *(f"▁{word}" for word in WORDS)]
    pieces += [f"▁▁{number}" for number in range(config.vocab_size - len(pieces))]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=backend, **special).save_pretrained(folder)
    config.update({"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0, "forced_eos_token_id": None})
    set_seed(0)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    return str(folder)


def texts(count: int, shortest: int, longest: int, seed: int = 0) -> Iterator[str]:
    rng = Random(seed)
    return (" ".join(rng.choices(WORDS, k=rng.randint(shortest, longest))) for _ in range(count))


def write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> str:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return str(path)
