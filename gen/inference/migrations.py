"""Reads run folders that earlier releases wrote. Other modules know only the current format.

| run format | differs from the next in this |
| --- | --- |
| 1 | It has no reasons and no `fitted.json`, and it held out single rows |
| 2 | Its reasons leave out the keys that were derived from the rows |
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gen.config.choices import Resolved
from gen.config.schema import Config
from gen.corpus.stored import corpus_size, load_corpus
from gen.tasks.base import AnyTask, Task
from gen.utils.cache import cached
from retrieval.documents import Document

FORMAT_VERSION = 3
_CHOSEN_IN_VERSION_1 = ("training.learning_rate", "training.decoder_learning_rate", "training.freeze_embeddings")
_EARLIER_CHOICE = "An earlier release chose it when this training began."


class Upgraded(BaseModel):
    """The fields of `run.json` in which a migrated run differs from a new one."""

    holds_out_groups: bool = True
    stores_fitted: bool = True
    lists_all_choices: bool = True


def upgraded_manifest(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of a `run.json` in the current format."""
    upgraded = dict(fields)
    if fields["format_version"] < 2:
        upgraded["reasons"] = dict.fromkeys(_CHOSEN_IN_VERSION_1, _EARLIER_CHOICE)
        upgraded["holds_out_groups"] = False
        upgraded["stores_fitted"] = False
    if fields["format_version"] < 3:
        upgraded["lists_all_choices"] = False
    return upgraded | {"format_version": FORMAT_VERSION}


def unlisted_choices(manifest: Upgraded, today: Resolved) -> dict[str, str]:
    """Return a reason for each key that an earlier release filled in without listing it.

    Those are among the keys that are chosen today: the languages, the tokenizer, and the task's own section.
    """
    if manifest.lists_all_choices:
        return {}
    listed_sections = Config.model_fields.keys() - {"language", "target_language", "tokenizer"}
    return {key: _EARLIER_CHOICE for key in today.choices if key.partition(".")[0] not in listed_sections}


def refitted(task: AnyTask, index: Path) -> BaseModel | None:
    """Return the `fitted` of a run that never stored one. Such a run holds its whole rows, so it can be rebuilt."""
    if not (task.fitted_type and task.implements(Task.extended)):
        return None
    config = task.config
    corpus = load_corpus(index, config) if corpus_size(index) else None
    documents: Sequence[Document] = corpus.documents if corpus else []

    def fit(folder: Path) -> None:
        fitted = task.extended(documents)
        assert fitted
        (folder / "fitted.json").write_text(fitted.model_dump_json(), encoding="utf-8")

    entry = cached("fitted", [config.language, config.written_language, corpus and corpus.documents.digest], fit)
    return task.fitted_type.model_validate_json((entry.folder / "fitted.json").read_bytes())
