"""What a task has fitted beside the model, as the `fitted.json` of a run."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from gen.config.schema import Config
from gen.corpus.stored import corpus_size, load_corpus
from gen.errors import GenError
from gen.inference.run_folder import RunFolder
from gen.io.output import write_text
from gen.tasks.base import AnyTask, Extends, Fits
from gen.tasks.registry import task_for
from gen.utils.cache import cached
from retrieval.documents import Document
from retrieval.versions import check_version

FORMAT_VERSION = 1


def fitted_task(folder: RunFolder, config: Config) -> AnyTask:
    """The task of a run. One of version 1 has stored nothing for it, and has its whole rows to fit to."""
    if not isinstance(task := task_for(config), Fits):
        return task
    if not folder.is_of_version_1():
        return task_for(config, _load(task, folder.fitted))
    if not isinstance(task, Extends):
        return task
    corpus = load_corpus(folder.index, config) if corpus_size(folder.index) else None
    documents: Sequence[Document] = corpus.documents if corpus else []
    depends_on = [config.language, config.written_language, corpus and corpus.documents.digest]
    entry = cached("fitted", depends_on, lambda into: save_fitted(task.extended(documents), into / folder.fitted.name))
    return task_for(config, _load(task, entry.folder / folder.fitted.name))


def save_fitted(fitted: BaseModel, path: Path) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **fitted.model_dump(mode="json")}) + "\n")


def _load(task: Fits, path: Path) -> BaseModel:
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored.pop("format_version"), FORMAT_VERSION)
        return task.fitted_type.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise GenError(f"cannot open {path} ({reason}). Copy the whole run again, or train a new one.") from error
