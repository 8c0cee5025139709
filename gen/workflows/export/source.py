"""Checks that a run may be exported, and finds the rows on which its export is compared with it."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from gen.config.schema import Config
from gen.config.sources import overrides_key
from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits, read_training_rows
from gen.errors import GenError
from gen.inference.export_folder import ExportFolder
from gen.inference.run_folder import RunFolder
from gen.inference.stored_task import stored_task
from gen.io.records import BadRows
from gen.training.model_card import public_model_name
from gen.utils.console import captured, log

# What only training or a search server reads. An export has the defaults.
_LEFT_OUT: dict[str, Any] = {
    "device": True,
    "trust_remote_code": True,
    "data": {"weights", "dev", "test", "encoding"},
    "decoding": {"engine", "precision", "allow_int8"},
    "retrieval": {"backend", "index", "corpus", "url", "ca_file", "ca_fingerprint", "index_prefix", "analyzer"},
    "training": {"report_to"},
}


class SourceRun:
    """A finished run that is to be exported. Nothing here loads its model.

    Args:
        path: Its folder.
        overrides: Changes to its settings for prediction.
        with_training_targets: Whether the user allows the export to hold the rows that are retrieved from.
    """

    def __init__(self, path: Path, overrides: Sequence[str], *, with_training_targets: bool) -> None:
        if ExportFolder(path).exists():
            raise GenError(f"{path} is an export already. Give the output folder of `gen train`.")
        self.folder = RunFolder(path)
        self.task = stored_task(self.folder, self.folder.read_config(overrides))
        self._reasons = self.folder.manifest().reasons
        config = self.task.config
        if given := [key for key in config.stored_files if config.value(key)]:
            raise GenError(f"{given[0]}: an export holds the run's own copy. Remove the override, or train again.")
        if overrides_key(overrides, "decoding.engine"):
            raise GenError("decoding.engine: an export picks its own engines. Remove the override.")
        if config.retrieval.k:
            self._check_retrieval(with_training_targets)

    def exported_config(self, name: str) -> Config:
        """Return the config that the export stores. Of each path, it keeps only the file's name."""
        config: Config = self.task.config
        settings = _without_folders(config.model_dump(exclude=_LEFT_OUT))
        return type(config).model_validate(settings | {"model": public_model_name(config), "output": name})

    def forbids_int8(self) -> bool:
        """Return whether the user has ruled out int8. The recipe only does so to save the time of the trial."""
        decoding = self.task.config.decoding
        is_by_recipe = "decoding.allow_int8" in self._reasons
        return decoding.precision in ("fp32", "bf16") or (decoding.allow_int8 is False and not is_by_recipe)

    def comparison_rows(self, given: Path | None) -> Sequence[Any]:
        """Return the labelled rows of a file, or else the run's dev rows, or none if those cannot be read."""
        if given:
            rows = [row for _, row in RowReader(self.task).input(given, gold=True)]
            if not rows:
                raise GenError(f"--input {given} has no rows. Give labelled rows, or leave it out.")
            return rows
        try:
            with captured():
                return self._dev_rows()
        except GenError as error:
            log.warning(f"The run's dev rows cannot be read: {error}")
            return []

    def _dev_rows(self) -> Sequence[Any]:
        config = self.folder.training_files().located_config()
        reader = RowReader(type(self.task)(config), _SkippedRows())
        if config.data.dev or not (config.data.train and config.data.hold_out):
            return list(reader.split("dev"))
        holds_out_groups = self.folder.manifest().holds_out_groups
        return Splits(reader, read_training_rows(reader), holds_out_groups=holds_out_groups).held_out_rows()

    def _check_retrieval(self, with_training_targets: bool) -> None:
        settings = self.task.config.retrieval
        path = self.folder.path
        if settings.index:
            raise GenError(
                f"{path} cannot be exported: it searches your index {settings.index}, and an export uses no network. "
                "Serve the run itself, or add retrieval.k=0."
            )
        if settings.backend != "embedded":
            raise GenError(
                f"{path} searches with {settings.backend}, and an export uses no network. "
                "Add retrieval.backend=embedded, or serve the run itself."
            )
        if "retrieval.k" in self._reasons and not with_training_targets:
            raise GenError(
                f"training chose retrieval for {path}, so its export would hold every training target and the words "
                "of every source. Add --with-training-targets to allow that, or retrieval.k=0 to leave them out, "
                "which may lower the score."
            )


class _SkippedRows(BadRows):
    """Passes over bad rows. The training was told to skip them, or it would not have finished."""

    def add(self, row: Any) -> None:
        """Do nothing."""


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return value.name if isinstance(value, PurePath) else value
