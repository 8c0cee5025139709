"""Exports a run, or each of its folds, and puts the result in place when it is whole."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gen.config.sources import listed_overrides
from gen.errors import GenError, writing
from gen.inference.export_folder import ExportFolder
from gen.inference.folds_folder import FoldsFolder
from gen.inference.hub import local_folder
from gen.io.files import alone
from gen.io.output import beside, write_text
from gen.utils.console import log
from gen.utils.extras import require_training
from gen.workflows.export.source import SourceRun

_REMEDY = "Free some space, or name another output."


def export(
    run: str | Path,
    output: str | Path,
    overrides: Iterable[str] = (),
    *,
    input: str | Path | None = None,
    with_training_targets: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a run in a form that predicts without torch, and that holds only what prediction needs.

    Args:
        run: the output folder of `gen train`, with or without folds, or `hf://team/name`.
        output: a new or empty folder.
        overrides: changes to the settings for prediction, which the export keeps.
        input: a file of labelled rows on which the export is compared with the run. The default is the run's dev rows.
        with_training_targets: allow the export to hold the rows that it retrieves from, if the recipe chose retrieval.
        overwrite: replace an earlier export.

    Returns:
        What `gen export` prints: the precision, the size, and the results of the comparison.

    Example:
        `gen.export("runs/intents", "exports/intents")["precision"]` gives `"int8"` or `"fp32"`.
    """
    require_training("gen export")
    path = local_folder(run)
    output = Path(output)
    folds = FoldsFolder(path)
    settings = listed_overrides(overrides)
    paths = folds.runs() if folds.exists() else [path]
    sources = [SourceRun(own, settings, with_training_targets=with_training_targets) for own in paths]
    _check_output(output, overwrite)
    rows = [source.comparison_rows(Path(input) if input else None) for source in sources]

    from gen.workflows.export.card import export_card
    from gen.workflows.export.trial import exported

    name = output.resolve().name
    with _staged(output, overwrite) as folder:
        targets = [folder / own.name for own in paths] if folds.exists() else [folder]
        if folds.exists():
            FoldsFolder(folder).start(len(paths))
        results = [exported(*job, name) for job in zip(sources, rows, targets, strict=True)]
        write_text(ExportFolder(folder).card, export_card(sources, results, name))
    if fitted_text := sources[0].task.fitted_text():
        log.warning(f"The export holds {fitted_text}, in fitted.json. Share it only if you may share those.")
    log.info(f"The export is in {output}.")
    return {"folds": results} if folds.exists() else results[0]


def _check_output(output: Path, overwrite: bool) -> None:
    """Refuse an output that holds anything but an earlier export."""
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    folds = FoldsFolder(output)
    exports = list(map(ExportFolder, folds.runs() if folds.exists() else [output]))
    if not all(folder.exists() for folder in exports):
        raise GenError(f"--output {output} exists and is not an export. Name a new or empty folder.")
    if not overwrite:
        raise GenError(f"--output {output} holds an export. Add --overwrite to replace it, or name another folder.")
    own = {folds.manifest, ExportFolder(output).card, *(file for folder in exports for file in folder.files())}
    if others := _other_files(output, own):
        raise GenError(f"--output {output} also holds {others[0]}, which would be lost. Move that file away.")


def _other_files(folder: Path, own: set[Path]) -> Sequence[Path]:
    return sorted(path for path in folder.rglob("*") if path not in own and (path.is_symlink() or not path.is_dir()))


@contextmanager
def _staged(output: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder, which becomes the output if the block ends without an error."""
    target = output.resolve()
    if Path.cwd().is_relative_to(target):
        raise GenError(f"--output {output} is the current folder, which cannot be replaced. Name a new folder.")
    partial = beside(target, "partial")
    earlier = beside(target, "earlier")
    with alone(output, beside(target, "lock")), writing(output, _REMEDY):
        for leftover in (partial, earlier):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            partial.mkdir()
            yield partial
            _check_output(output, overwrite)
            if target.exists():
                target.rename(earlier)
            partial.rename(target)
            shutil.rmtree(earlier, ignore_errors=True)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
