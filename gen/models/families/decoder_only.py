"""The family of Llama, Qwen, Gemma and other models that read their input and write their output with one stack."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, PreTrainedConfig

from gen.errors import GenError
from gen.models.families.base import Architecture, Family, Framing
from gen.types import TargetExample
from templates.scoring.decoder_only import is_decoder_only, read_shared_start, reads_prompt_trees
from templates.scoring.device import padded, to_device, unpadded
from templates.scoring.families import cache_argument
from templates.text.chat import ChatFormat

_SMALL_WIDTH = 576  # of SmolLM2-135M
_TEMPLATE_TOKENS = 64  # that are set aside before the template is known
_WITH_TARGET = 1.3  # times the source's cost, since the template and the target pass through the same layers


class DecoderOnly(Family):
    description = "a decoder-only model"
    learns_from_examples = True
    converts_to_ctranslate2 = False  # unless the user asks for it

    def accepts(self, model_config: PreTrainedConfig) -> bool:
        return is_decoder_only(model_config)

    def auto_class(self, model_config: PreTrainedConfig) -> Any:
        return AutoModelForCausalLM

    def framing(self, model: Any, tokenizer: Any) -> Framing:
        try:
            chat = ChatFormat.of(tokenizer)
        except ValueError as error:
            raise GenError(f"cannot prompt the model {model.name_or_path}: {error}") from error
        # An untrained model may end its answer with any of these.
        inherited = {*np.ravel(model.generation_config.eos_token_id).tolist(), tokenizer.eos_token_id}
        ends = [chat.end, *sorted(inherited.intersection(chat.controls) - {chat.end})]
        padding = chat.end if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        return Framing(chat.frames, chat.start, ends, tokenizer.bos_token_id, padding, chat=chat)

    def example_separator(self, tokenizer: Any) -> str:
        return " | "

    def target_loss(self, model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float) -> Tensor:
        """Compute the loss of the targets alone. The prompts are read, but they get no logits and no loss."""
        shared = 0
        options: dict[str, Any] = {"use_cache": False}
        if reads_prompt_trees(model):
            shared, cache = read_shared_start(model, [example.source for example in examples])
            options = {"use_cache": True, cache_argument(model): cache} if shared else options
        rows = [[*example.source[shared:], *example.target[:-1]] for example in examples]
        is_token = unpadded(rows)
        prompt_ends = np.array([len(example.source) - shared - 1 for example in examples])
        predicts_target = is_token & (np.arange(is_token.shape[1]) >= prompt_ends[:, None])
        predicting = to_device(np.flatnonzero(predicts_target), model.device)
        # Padding comes last, where no earlier token sees it, so it needs no mask.
        ids = to_device(padded(rows, 0), model.device)
        mask = torch.ones(len(rows), shared + ids.shape[1], dtype=torch.long, device=model.device)
        head = model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, args: args[0].flatten(0, 1)[predicting][None]):
            logits = model(input_ids=ids, attention_mask=mask, **options).logits[0]
        gold = to_device([token for example in examples for token in example.target], model.device)
        return cross_entropy(logits.float(), gold, reduction="sum", label_smoothing=smoothing)

    def input_stack(self, model: Any) -> nn.Module:
        return self.output_stack(model)

    def pretrained_parts(self, model: Any) -> list[nn.Module]:
        return [self.output_stack(model)]

    def architecture(self, model_config: PreTrainedConfig) -> Architecture:
        sizes = super().architecture(model_config.get_text_config())
        with torch.device("meta"):
            weights = AutoModelForCausalLM.from_config(deepcopy(model_config)).num_parameters()
        # The source and the target share the positions.
        positions = sizes.positions and max((sizes.positions - _TEMPLATE_TOKENS) // 2, 1)
        return sizes._replace(positions=positions, weights=weights)

    def weights_per_token(self, architecture: Architecture) -> float:
        return _WITH_TARGET * super().weights_per_token(architecture)

    def learning_rate(self, architecture: Architecture) -> float:
        return float(1e-4 * min(_SMALL_WIDTH / max(architecture.width, 1), 1) ** 1.5)
