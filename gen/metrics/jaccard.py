"""Word-level Jaccard similarity."""

from retrieval.words import primary_language, split_words


def jaccard(target: str, prediction: str, language: str) -> float:
    """Shared words over all words, punctuation kept.

    >>> jaccard("so sad", "Sad", "en")
    50.0
    """
    first, second = _words(target, language), _words(prediction, language)
    return 100 * len(first & second) / len(first | second) if first or second else 100.0


def _words(text: str, language: str) -> set[str]:
    return set(split_words(text, language) if primary_language(language) == "ja" else text.lower().split())
