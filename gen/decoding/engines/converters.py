"""Lists the model types that CTranslate2 is used for, each with the name of its class that converts them."""

CONVERTERS = {
    "t5": "T5Loader",
    "mt5": "MT5Loader",
    "bart": "BartLoader",
    "mbart": "MBartLoader",
    "gemma": "GemmaLoader",
    "gemma2": "Gemma2Loader",
    "gemma3_text": "Gemma3Loader",
    "gpt2": "GPT2Loader",
    "gpt_neox": "GPTNeoXLoader",
    "llama": "LlamaLoader",
    "qwen2": "Qwen2Loader",
    "qwen3": "Qwen3Loader",
}
