"""Names the encoder-decoder architectures whose internals are known, by the `model_type` of transformers."""

BART_TYPES = ("bart", "mbart")  # which have a table of learned positions, whereas T5's positions are relative
T5_AND_BART_TYPES = ("t5", "mt5", *BART_TYPES)
