"""mBART marks each text with its language. The tokenizer knows where: cc25 puts the code last, and mBART-50 first."""

from typing import Any

from gen.config.schema import Config
from gen.errors import GenError
from retrieval.words import primary_language


def set_language_codes(tokenizer: Any, config: Config) -> None:
    if not hasattr(tokenizer, "lang_code_to_id"):
        return
    codes = {primary_language(code): code for code in tokenizer.lang_code_to_id}
    for side, language in (("src_lang", config.language), ("tgt_lang", config.written_language)):
        if not (code := codes.get(primary_language(language))):
            raise GenError(
                f"{config.model} has no code for the language {language}. Name the nearest of "
                f"{', '.join(sorted(codes))}, or use a model such as FacebookAI/xlm-roberta-base."
            )
        setattr(tokenizer, side, code)
        tokenizer.init_kwargs[side] = code  # which is what gets saved
