"""Finds the licence of a base model, for a model card."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.repocard import metadata_load

_CARD = "README.md"
# From the cards of the default models, so that a training needs no further download.
_KNOWN = {
    "FacebookAI/roberta-base": "mit",
    "FacebookAI/xlm-roberta-base": "mit",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "apache-2.0",
    "deepset/roberta-base-squad2": "cc-by-4.0",
    "deepset/tinyroberta-squad2": "cc-by-4.0",
    "facebook/bart-base": "apache-2.0",
    "google-t5/t5-small": "apache-2.0",
    "google/flan-t5-base": "apache-2.0",
    "google/flan-t5-small": "apache-2.0",
    "sentence-transformers/all-MiniLM-L6-v2": "apache-2.0",
    "sentence-transformers/all-MiniLM-L12-v2": "apache-2.0",
    "sentence-transformers/all-mpnet-base-v2": "apache-2.0",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "apache-2.0",
}


def licence_of(model: str, *, may_download: bool = False) -> str | None:
    """Return the licence that a model's card names, or None if it cannot be found.

    Args:
        model: A name on the hub, or a folder.
        may_download: Whether the card is fetched from the hub if this machine lacks it.

    >>> licence_of("FacebookAI/roberta-base")
    'mit'
    """
    if model in _KNOWN:
        return _KNOWN[model]
    with suppress(Exception):  # of the network, of a name that is no repository, or of a card's YAML
        card = Path(model, _CARD)
        if not card.is_file():
            card = Path(str(hf_hub_download(model, _CARD) if may_download else try_to_load_from_cache(model, _CARD)))
        named = (metadata_load(card) or {})["license"]
        return ", ".join(named) if isinstance(named, list) else str(named)
    return None
