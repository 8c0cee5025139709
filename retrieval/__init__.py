"""BM25 search over training sources, and the targets of the rows that it finds."""

from retrieval.index import Index
from retrieval.neighbours import Neighbour, Retriever
from retrieval.search import Hit, Scope, Searcher
from retrieval.self_filter import SelfFilter

__all__ = ["Hit", "Index", "Neighbour", "Retriever", "Scope", "Searcher", "SelfFilter"]
