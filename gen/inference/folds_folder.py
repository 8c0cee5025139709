"""Manages the output of `gen train --folds`: one run for each fold. The runs open together as an ensemble."""

import json
from pathlib import Path

from pydantic import BaseModel, PositiveInt

from gen.errors import GenError
from gen.io.output import write_text
from retrieval.versions import check_version

FORMAT_VERSION = 1
FOLDS_MANIFEST = "folds.json"


class _Manifest(BaseModel):
    """Holds the content of `folds.json`."""

    format_version: int = FORMAT_VERSION
    folds: PositiveInt


def enclosing_folds(run: Path) -> "FoldsFolder | None":
    """Return the cross-validation of which a run is one fold, or None if it is no fold."""
    for path in (run, run.resolve()):
        folds = FoldsFolder(path.parent)
        if path.name.startswith("fold-") and folds.exists():
            return folds
    return None


class FoldsFolder:
    """Gives access to the runs and the shared files of a cross-validation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = path / "train.lock"
        self.manifest = path / FOLDS_MANIFEST
        self.metrics = path / "metrics.json"
        self.predictions = path / "out-of-fold.jsonl"
        self.doubts = path / "labels-to-check.jsonl"

    def exists(self) -> bool:
        return self.manifest.is_file()

    def files(self) -> list[Path]:
        """Return the files that belong to no single fold."""
        return [self.manifest, self.metrics, self.predictions, self.doubts]

    def runs(self) -> list[Path]:
        """Return the folder of each fold's run."""
        try:
            stored = json.loads(self.manifest.read_bytes())
            check_version(self.manifest, stored["format_version"], FORMAT_VERSION)
            folds = _Manifest.model_validate(stored).folds
        except (OSError, ValueError, KeyError, TypeError) as error:
            reason = str(error).partition("\n")[0]
            raise GenError(f"cannot open {self.manifest} ({reason}). Copy the whole folder again.") from error
        return [self.path / f"fold-{number}" for number in range(1, folds + 1)]

    def start(self, folds: int) -> None:
        """Write the manifest. A folder that holds anything but this number of folds is refused."""
        if self.exists() and (held := len(self.runs())) != folds:
            raise GenError(f"output {self.path} holds {held} folds. Give as many, or name another output.")
        if not self.exists() and set(self.path.iterdir()) - {self.lock}:
            raise GenError(f"output {self.path} exists and holds no folds. Name a new or empty folder.")
        write_text(self.manifest, _Manifest(folds=folds).model_dump_json(indent=2) + "\n")
