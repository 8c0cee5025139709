"""What runs a search: transformers, or CTranslate2 where it makes the same search faster."""
