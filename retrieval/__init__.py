"""Searches texts with BM25, and returns the targets of the rows that it finds.

`Index` searches the texts. `Retriever` adds each row's target to the hits, and `SelfFilter` keeps a training row from
finding its own target. This package imports neither torch nor `gen`.
"""

from retrieval.index import Index
from retrieval.neighbours import Neighbour, Retriever, SelfFilter
from retrieval.search import Hit, Scope, Searcher

__all__ = ["Hit", "Index", "Neighbour", "Retriever", "Scope", "Searcher", "SelfFilter"]
