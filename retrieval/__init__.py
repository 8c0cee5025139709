"""BM25 search over training sources, and the targets of the rows that it finds."""

from retrieval.index import Index
from retrieval.neighbours import Neighbour, Retriever, SelfFilter
from retrieval.search import Hit, Scope, Searcher

__all__ = ["Hit", "Index", "Neighbour", "Retriever", "Scope", "Searcher", "SelfFilter"]
