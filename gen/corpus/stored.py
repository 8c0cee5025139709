"""Stores and loads the `index` folder of a run that retrieves. It holds only what prediction needs.

documents.arrow   every row that may be retrieved; rows are only ever added
documents.json    the same in an export, which is read without pyarrow
corpus.json       the format version, the language, the user dictionary, and how much of each source is kept
reranker.json     if the run reranks
bm25-N/           the embedded index of the first N rows. With whole sources, it can be built again.
"""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from filelock import FileLock

from gen.config.schema import Config, Retrieval
from gen.corpus.corpus import Corpus, index_options
from gen.corpus.user_dictionary import read_user_dictionary
from gen.errors import GenError
from retrieval import Index
from retrieval.documents import Document, Documents
from retrieval.features import CHARACTERS_READ
from retrieval.listed_documents import read_listed, write_listed
from retrieval.reranking import Reranker
from retrieval.versions import check_version

FORMAT_VERSION = 2
_DOCUMENTS = "documents.arrow"
_HEADER = "corpus.json"
_RERANKER = "reranker.json"
_LISTED_DOCUMENTS = "documents.json"


def save_corpus(corpus: Corpus, folder: Path) -> None:
    """Store a corpus in a run, with only as much of each source as prediction needs."""
    settings = corpus.settings
    # A server is filled with whole sources, a model may be shown them, and the reranker reads how they start.
    needs_sources = settings.backend != "embedded" or settings.shows_rows
    characters = None if needs_sources else CHARACTERS_READ if corpus.reranker else 0
    header = {
        "format_version": FORMAT_VERSION,
        "language": corpus.language,
        "user_dictionary": corpus.user_dictionary,
        "source_characters": characters,
    }
    folder.mkdir(exist_ok=True)
    if corpus.reranker:
        corpus.reranker.save(folder / _RERANKER)
    if settings.index:
        return
    (folder / _HEADER).write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")
    index = corpus.embedded_index() if settings.backend == "embedded" else None
    _save_rows(Documents.memory_mapped(_kept(corpus.documents, characters), folder), index, folder)


def export_corpus(corpus: Corpus, folder: Path) -> None:
    """Store a corpus for prediction only."""
    save_corpus(corpus, folder)
    write_listed(Documents.load(folder / _DOCUMENTS, maps=False), folder / _LISTED_DOCUMENTS)
    (folder / _DOCUMENTS).unlink()


def load_corpus(folder: Path, config: Config) -> Corpus | None:
    """Return the corpus of a run, or None if the run has no rows and needs none."""
    settings = config.retrieval
    if settings.index:
        corpus = Corpus(settings, config.language, Documents.of([]))
    elif corpus_size(folder):
        corpus, characters = _load(folder, settings)
        if settings.shows_rows and characters is not None:
            raise GenError(f"{folder} has not kept the sources of its rows. Remove retrieval.show, or train with it.")
    elif settings.k:
        raise GenError(
            f"{folder} has no rows to retrieve from. If the run was trained with retrieval.k=0, add some with "
            "`gen extend`, and give it this retrieval.k too. Otherwise copy the whole run again."
        )
    else:
        return None
    if settings.rerank and settings.k:
        if not (folder / _RERANKER).exists():
            raise GenError(f"{folder} has no reranker: only training learns one. Add retrieval.rerank=false.")
        with _reading(folder):
            corpus.reranker = Reranker.load(folder / _RERANKER)
    return corpus


def corpus_size(folder: Path) -> int:
    """Return the size of the stored rows in bytes. It changes whenever a row is added."""
    return sum(path.stat().st_size for path in (folder / _DOCUMENTS, folder / _LISTED_DOCUMENTS) if path.exists())


def extend_corpus(folder: Path, config: Config, rows: Sequence[Document]) -> tuple[int, int]:
    """Add the rows that the corpus lacks. Return how many were added, and how many it has now."""
    settings = config.retrieval
    new = {_identity(row): row for row in rows}
    try:
        with FileLock(folder / "extend.lock"):
            if not (folder / _DOCUMENTS).exists():
                documents = Documents.of(new.values())
                save_corpus(Corpus(settings, config.language, documents, read_user_dictionary(config)), folder)
                return len(new), len(new)
            corpus, characters = _load(folder, settings, maps=False)
            for known in corpus.documents:
                new.pop(_identity(known), None)
            if new:
                index = corpus.embedded_index() if corpus.index is not None or settings.backend == "embedded" else None
                if index is not None:
                    added = Documents.of(new.values())
                    index.add(added.sources, added.scopes)
                corpus.documents += Documents.of(_kept(new.values(), characters))
                _save_rows(corpus.documents, index, folder)
    except OSError as error:
        raise GenError(f"cannot write to {folder}: {error}. The index is as it was.") from error
    return len(new), len(corpus.documents)


def _load(folder: Path, settings: Retrieval, *, maps: bool = True) -> tuple[Corpus, int | None]:
    """Return a stored corpus, and how many characters of each source it kept. None means whole sources."""
    with _reading(folder):
        header = json.loads((folder / _HEADER).read_bytes())
        check_version(folder, header["format_version"], FORMAT_VERSION)
        listed = folder / _LISTED_DOCUMENTS
        is_export = listed.exists()
        documents = read_listed(listed) if is_export else Documents.load(folder / _DOCUMENTS, maps=maps)
        corpus = Corpus(settings, header["language"], documents, header["user_dictionary"])
        characters = header.get("source_characters")
        snapshot = _snapshot(corpus.documents, folder)
        if characters is not None or (settings.backend == "embedded" and snapshot.exists()):
            corpus.index = Index.load(snapshot, maps=maps, **index_options(settings, uses_cache=not is_export))
    return corpus, characters


def _kept(documents: Iterable[Document], characters: int | None) -> Iterable[Document]:
    return documents if characters is None else (document.shortened(characters) for document in documents)


def _identity(row: Document) -> tuple[object, ...]:
    return row.source_key(), row.target, row.group, row.time


def _save_rows(documents: Documents, index: Index | None, folder: Path) -> None:
    """Store the rows and their index. After an interruption, the folder has either the old rows or all new ones."""
    snapshot = _snapshot(documents, folder)
    partial = folder / "bm25-partial"
    shutil.rmtree(snapshot, ignore_errors=True)
    if index is not None:
        shutil.rmtree(partial, ignore_errors=True)
        index.save(partial)
        partial.rename(snapshot)
    documents.save(rows := folder / "documents.partial")
    rows.replace(folder / _DOCUMENTS)
    for outdated in set(folder.glob("bm25-*")) - {snapshot}:
        shutil.rmtree(outdated, ignore_errors=True)


def _snapshot(documents: Documents, folder: Path) -> Path:
    """Return the folder of the embedded index for this number of rows."""
    return folder / f"bm25-{len(documents)}"


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise GenError(f"cannot open the index in {folder} ({error}). Copy the whole run again.") from error
