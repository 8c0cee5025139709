"""Tiny decoder-only models of the real classes, with chat templates of the same shape as the real ones."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from tokenizers import AddedToken, ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, GemmaTokenizer, GPT2Tokenizer, Qwen2Tokenizer

from tests import toy

# Like Qwen3's: a default system message, and an empty thought if thinking is turned off.
QWEN_TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nred green blue black white pink<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{{ '\n' }}{% endif %}{% endif %}"
)
# Like Gemma 2's: it refuses a system message, and a turn does not end with the tokenizer's end token.
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{% if message.role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    "<start_of_turn>{{ 'model' if message.role == 'assistant' else 'user' }}\n{{ message.content | trim }}"
    "<end_of_turn>\n{% endfor %}{% if add_generation_prompt %}<start_of_turn>model{{ '\n' }}{% endif %}"
)
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
_LLAMA_SIZES = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
_MIXED_LAYERS = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
_OWN_SETTINGS = {
    "gemma2": _MIXED_LAYERS | {"final_logit_softcapping": 2.0},
    "gemma3_text": _MIXED_LAYERS | {"query_pre_attn_scalar": 8},
    "mistral": {"sliding_window": 6},
}


@cache
def _byte_pieces():
    pieces = ByteLevelBPETokenizer()
    words = " ".join([*toy.WORDS[:30], *toy.COLOURS, "user", "assistant", "system"])
    lines = [f" {words}", words.replace(" ", "\n")] * 5
    pieces.train_from_iterator(lines, vocab_size=500, special_tokens=["<|endoftext|>"], show_progress=False)
    with TemporaryDirectory() as folder:
        pieces.save_model(folder)
        merges = Path(folder, "merges.txt").read_text(encoding="utf-8").splitlines()[1:]
        return json.loads(Path(folder, "vocab.json").read_bytes()), [tuple(line.split()) for line in merges]


def gpt2_tokenizer():
    """It has no chat template and no padding token."""
    return GPT2Tokenizer(*_byte_pieces())


def qwen_tokenizer():
    tokenizer = Qwen2Tokenizer(*_byte_pieces(), eos_token="<|im_end|>", extra_special_tokens=["<|im_start|>"])
    tokenizer.add_tokens([AddedToken(text, special=False) for text in ("<think>", "</think>", "<|fim_prefix|>")])
    tokenizer.chat_template = QWEN_TEMPLATE
    return tokenizer


def gemma_tokenizer():
    """Its merges can build `<eos>` out of ordinary pieces."""
    merges = [("<", "e"), ("<e", "o"), ("<eo", "s"), ("<eos", ">")]
    for word in (f"▁{word}" for word in toy.WORDS[:30]):
        merges += [(word[:size], word[size]) for size in range(1, len(word))]
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", "\n", *map(chr, range(33, 127))]
    pieces += [*map("".join, merges), *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    turns = ["<start_of_turn>", "<end_of_turn>"]
    tokenizer = GemmaTokenizer(vocabulary, list(dict.fromkeys(merges)), extra_special_tokens=turns)
    tokenizer.chat_template = GEMMA_TEMPLATE
    return tokenizer


def tiny(model_type, **settings):
    """Return a random model of this type, and a tokenizer for it."""
    makers = {"gemma": gemma_tokenizer, "gpt": gpt2_tokenizer}
    tokenizer = next((make for start, make in makers.items() if model_type.startswith(start)), qwen_tokenizer)()
    tokens = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    sizes = _SIZES if model_type in ("gpt2", "gpt_neox") else _SIZES | _LLAMA_SIZES
    settings = {"initializer_range": 0.2, **sizes, **tokens, **_OWN_SETTINGS.get(model_type, {}), **settings}
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **settings)
    return AutoModelForCausalLM.from_config(config).eval(), tokenizer


def save(folder, model_type, **settings):
    for part in tiny(model_type, **settings):
        part.save_pretrained(folder)
    return folder


def chat_ids(tokenizer, *contents, system=None):
    """Return the prompt that transformers itself makes of messages that alternate from the user's."""
    messages = [{"role": ["user", "assistant"][turn % 2], "content": text} for turn, text in enumerate(contents)]
    messages = [{"role": "system", "content": system}] * bool(system) + messages
    if not tokenizer.chat_template:
        return tokenizer.encode(f"{tokenizer.bos_token}{contents[0]}\n")
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False)["input_ids"]


def own_loss(model, prompt, target):
    """Return the model's own mean loss on the target's ids."""
    ids = torch.tensor([prompt + target])
    return model(input_ids=ids, labels=torch.tensor([[-100] * len(prompt) + target])).loss
