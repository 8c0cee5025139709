"""Embeds texts with a sentence encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel

from gen.config.schema import Config
from gen.errors import GenError
from gen.models.devices import has_bf16, pick_device, predicting_in
from gen.models.heads.base import mean_state
from gen.models.loading import building_model, load_tokenizer, read_model_config
from gen.utils.sequences import in_chunks
from templates.scoring.running import predicting

_MAX_TOKENS = 64  # enough for a name, or for the topic of a text
_BATCH_SIZE = 64


class SentenceEncoder:
    """Embeds a text as the mean of an encoder's states, which is how sentence-transformers trains its models."""

    def __init__(self, name: str, config: Config, key: str) -> None:
        """Load the encoder `name`. `key` is the setting that names it, for the error message."""
        try:
            self._tokenizer = load_tokenizer(name, config.updated({"tokenizer": {}}))
            model_config = read_model_config(name, trust_remote_code=False)
            with building_model():
                self._model = AutoModel.from_pretrained(
                    name, config=model_config, dtype=torch.float32, trust_remote_code=False
                )
        except (GenError, OSError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise GenError(f"{key}: {reason} To do without an encoder, add {key}=none.") from error
        self._model.to(pick_device(config.device))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return (texts, width): vectors of length 1. Only the first `_MAX_TOKENS` tokens of a text are read."""
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        device = self._model.device
        vectors = np.empty((len(texts), self._model.config.hidden_size), np.float32)
        with predicting(self._model), predicting_in("bf16" if has_bf16(device.type) else "fp32", device.type):
            for rows in in_chunks(order, _BATCH_SIZE):
                own = [texts[row] for row in rows]
                batch = self._tokenizer(own, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
                states = self._model(**batch.to(device)).last_hidden_state.float()
                means = mean_state(states, batch["attention_mask"])
                vectors[rows] = torch.nn.functional.normalize(means).cpu().numpy()
        return vectors
