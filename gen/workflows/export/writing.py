"""Writes the files of one export."""

import json
import shutil
from pathlib import Path

from gen.config.schema import Config
from gen.corpus.corpus import Corpus
from gen.corpus.stored import export_corpus
from gen.decoding.engines.base import Unconvertible
from gen.decoding.engines.kinds import EngineKind, EngineRequest
from gen.decoding.engines.selection import FASTER, PORTABLE
from gen.decoding.settings import search_settings
from gen.errors import GenError
from gen.inference.export_folder import ExportFolder
from gen.inference.stored_task import save_dev_results, save_fitted
from gen.io.output import write_text
from gen.models.backbone import Backbone, Export, Precision
from gen.models.described import describe
from gen.models.stored_tokenizer import can_store
from gen.tasks.base import AnyTask
from gen.utils.console import log
from gen.utils.extras import is_installed


def engines_for(backbone: Backbone, config: Config) -> list[EngineKind]:
    """Return the engines that an export has the model for, fastest first. The last can run all of it."""
    request = EngineRequest(backbone, config, search_settings(backbone.traits, config))
    if not can_store(backbone.tokenizer):
        raise refusal(backbone, f"its {type(backbone.tokenizer).__name__} runs only inside transformers")
    if obstacle := next(PORTABLE.obstacles(request), None):
        raise refusal(backbone, f"{PORTABLE.name} {obstacle}")
    others = (kind for kind in FASTER if kind is not PORTABLE and is_installed(kind.module))
    return [*(kind for kind in others if not any(kind.obstacles(request))), PORTABLE]


def refusal(backbone: Backbone, reason: str) -> GenError:
    """Return the error for a run that cannot be exported."""
    assert backbone.saved
    return GenError(
        f"{backbone.saved.folder} cannot be exported: {reason.removesuffix('.')}. "
        "Serve the run itself, or train with a model and settings that docs/export.md lists."
    )


def write_export(
    path: Path, task: AnyTask, backbone: Backbone, corpus: Corpus | None, precision: Precision
) -> ExportFolder:
    """Write an export into a new folder.

    Args:
        path: The folder.
        task: The run's task, with the config that the export is to have.
        backbone: The run's torch model.
        corpus: The rows to retrieve from, if the export retrieves.
        precision: `fp32` or `int8`.
    """
    folder = ExportFolder(path)
    path.mkdir()
    engines = [kind.key for kind in engines_for(backbone, task.config) if _wrote(kind, backbone, path, precision)]
    describe(backbone, path)
    folder.save_config(task.config)
    save_fitted(task.fitted, folder)
    measured = task.stored_measurements.model_copy(update={"allow_int8": None}).by_key(task.measurement_keys)
    write_text(folder.tuned, json.dumps(measured, indent=2) + "\n")
    if task.dev_results is not None:
        save_dev_results(task.dev_results, folder)
    if corpus:
        export_corpus(corpus, folder.index)
    folder.finish_export(Export(precision, engines))
    return folder


def _wrote(kind: EngineKind, backbone: Backbone, path: Path, precision: Precision) -> bool:
    """Write the model for one engine. Only the portable one must succeed."""
    folder = path / kind.key
    folder.mkdir()
    try:
        kind.write(backbone, folder, precision)
    except Unconvertible as error:
        if kind is PORTABLE:
            raise refusal(backbone, str(error)) from error
        log.warning(f"The export does not use {kind.name}: {error}.")
        shutil.rmtree(folder)
        return False
    return True
