"""The `index` folder of a run.

documents.arrow   every row that may be retrieved; rows are only ever added
corpus.json       the format version, the language and the user dictionary
reranker.json     if the run reranks
bm25-N/           the embedded index of the first N rows. If it is missing, it is built in memory.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from filelock import FileLock

from gen.config.schema import Retrieval
from gen.errors import GenError
from gen.retrieving.corpus import Corpus
from retrieval import Index
from retrieval.documents import Document, Documents
from retrieval.reranking import Reranker
from retrieval.versions import check_version

FORMAT_VERSION = 1
_DOCUMENTS, _HEADER, _RERANKER = "documents.arrow", "corpus.json", "reranker.json"


def save_corpus(corpus: Corpus, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    header = {"format_version": FORMAT_VERSION, "language": corpus.language, "user_dictionary": corpus.user_dictionary}
    (folder / _HEADER).write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")
    if corpus.reranker:
        corpus.reranker.save(folder / _RERANKER)
    _save_rows(corpus, folder)


def load_corpus(folder: Path, settings: Retrieval) -> Corpus:
    with _reading(folder):
        header = json.loads((folder / _HEADER).read_bytes())
        check_version(folder, header["format_version"], FORMAT_VERSION)
        corpus = Corpus(settings, header["language"], Documents.load(folder / _DOCUMENTS), header["user_dictionary"])
        if settings.backend == "embedded" and (snapshot := _snapshot(corpus, folder)).exists():
            corpus.index = Index.load(snapshot)
        if settings.rerank and settings.k:
            if not (folder / _RERANKER).exists():
                raise GenError(f"{folder} has no reranker: only training learns one. Add retrieval.rerank=false.")
            corpus.reranker = Reranker.load(folder / _RERANKER)
    return corpus


def corpus_size(folder: Path) -> int:
    """In bytes, which grow with every row that is added."""
    return sum(path.stat().st_size for path in folder.glob(_DOCUMENTS))


def extend_corpus(folder: Path, settings: Retrieval, rows: Sequence[Document]) -> tuple[int, int]:
    """Add the rows that it does not have yet. Gives how many those were, and how many it has now."""
    try:
        with FileLock(folder / "extend.lock"):
            corpus, new = load_corpus(folder, settings), dict.fromkeys(rows)
            for known in corpus.documents:
                new.pop(known, None)
            if new:
                added = Documents.of(new)
                if corpus.index is not None:
                    corpus.index.add(added.sources, added.scopes)
                corpus.documents += added
                _save_rows(corpus, folder)
    except OSError as error:
        raise GenError(f"cannot write to {folder}: {error}. The index is as it was.") from error
    return len(new), len(corpus.documents)


def _save_rows(corpus: Corpus, folder: Path) -> None:
    """Wherever this is interrupted, the folder holds either the old rows or all the new ones."""
    snapshot, partial = _snapshot(corpus, folder), folder / "bm25-partial"
    shutil.rmtree(snapshot, ignore_errors=True)
    if corpus.settings.backend == "embedded":
        shutil.rmtree(partial, ignore_errors=True)
        corpus.embedded_index().save(partial)
        partial.rename(snapshot)
    corpus.documents.save(rows := folder / "documents.partial")
    rows.replace(folder / _DOCUMENTS)
    for outdated in set(folder.glob("bm25-*")) - {snapshot}:
        shutil.rmtree(outdated, ignore_errors=True)


def _snapshot(corpus: Corpus, folder: Path) -> Path:
    return folder / f"bm25-{len(corpus.documents)}"


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise GenError(f"cannot open the index in {folder} ({error}). Copy the whole run again.") from error
