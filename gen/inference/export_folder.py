"""Reads the folder that `gen export` writes. docs/export.md describes its files."""

import json
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from pydantic import BaseModel

from gen.config.schema import Config
from gen.config.sources import changed_keys
from gen.errors import GenError
from gen.inference.run_folder import Manifest, RunFolder
from gen.io.output import write_text
from gen.models.backbone import Export, Precision
from gen.tasks.loading import load_config
from gen.utils.digests import file_digest

FORMAT_VERSION = 1
EXPORT_MANIFEST = "export.json"
_CARD = "README.md"
_FIXED_BY_EXPORT = ("language", "target_language")


class ExportManifest(BaseModel):
    """Holds the content of `export.json`."""

    format_version: int = FORMAT_VERSION
    precision: Precision
    engines: list[str]  # each has a folder of this name
    digests: dict[str, str]  # the SHA-256 of each file


class ExportFolder(RunFolder):
    """Gives access to the files of an export. For prediction, it takes the place of a run's folder."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self._export_manifest = self.path / EXPORT_MANIFEST
        self.card = self.path / _CARD

    def exists(self) -> bool:
        return self._export_manifest.is_file()

    @property
    def export(self) -> Export:
        """The precision of the weights, and the engines that can run them."""
        return Export(self._stored.precision, self._stored.engines)

    def files(self) -> list[Path]:
        return [self._export_manifest, self.card, *(self.path / name for name in self._stored.digests)]

    def weights_digest(self) -> str:
        stored = self._stored
        of_engines = (digest for name, digest in stored.digests.items() if name.partition("/")[0] in stored.engines)
        return sha256("".join(of_engines).encode()).hexdigest()

    def manifest(self) -> Manifest:
        """Return what a finished run in the current format would have. An export is migrated when it is written."""
        return Manifest(data_digest="", format_version=0, finished=True)

    def check_finished(self) -> None:
        """Raise an error if a file is missing, unreadable or changed. A user may edit `tuned.json`."""
        for name, digest in self._stored.digests.items():
            file = self.path / name
            try:
                is_whole = file.is_file() and (file_digest(file).hex() == digest or file == self.tuned)
            except OSError as error:
                raise GenError(f"cannot read {file}: {error.strerror}. Let this user read the whole export.") from error
            if not is_whole:
                remedy = " To change a setting, give it as an override." if file == self.config else ""
                raise GenError(f"{file} is missing, damaged or edited. Copy the whole export again.{remedy}")

    def read_config(self, overrides: Iterable[str] = ()) -> Config:
        config = super().read_config(overrides)
        fixed = [key for key in changed_keys(load_config(self.config), config) if key in _FIXED_BY_EXPORT]
        if config.device not in ("auto", "cpu"):
            raise GenError(f"device={config.device}: an export runs on the CPU. For a GPU, use its run.")
        if config.retrieval.backend != "embedded":  # an export may come from anyone, and must not name a server
            raise GenError(f"retrieval.backend={config.retrieval.backend}: an export uses no network. Use its run.")
        if fixed:
            raise GenError(f"{', '.join(fixed)}: fixed in an export. Remove the override, or give it to `gen export`.")
        return config

    def finish_export(self, export: Export) -> None:
        """Write `export.json`, which lists the files that are there now. A user may edit the card."""
        files = sorted(path for path in self.path.rglob("*") if path.is_file() and path != self.card)
        digests = {path.relative_to(self.path).as_posix(): file_digest(path).hex() for path in files}
        manifest = ExportManifest(precision=export.precision, engines=list(export.engines), digests=digests)
        write_text(self._export_manifest, manifest.model_dump_json(indent=2) + "\n")

    @cached_property
    def _stored(self) -> ExportManifest:
        try:
            fields = json.loads(self._export_manifest.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise GenError(
                    f"{self.path} has export format {fields['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade gen."
                )
            return ExportManifest.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise GenError(f"{self._export_manifest} is damaged. Copy the whole export again.") from error


def open_folder(path: Path) -> RunFolder:
    """Return the folder of an export if the path holds one, and otherwise that of a run."""
    folder = ExportFolder(path)
    return folder if folder.exists() else RunFolder(path)
