"""What turns token ids into generated token ids: transformers, or CTranslate2 where it makes the same search faster."""
