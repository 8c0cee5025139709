"""Keeps a command from replacing the data files that its run was trained and scored on."""

from collections.abc import Iterator
from os.path import exists  # unlike `Path.exists`, it does not raise for a folder that may not be read
from pathlib import Path
from typing import Any

from gen.config.schema import Config
from gen.errors import GenError
from gen.io.formats import format_of
from gen.io.named_files import with_partners
from gen.io.output import is_unfinished
from gen.io.records import DataFile, Record
from gen.io.tables import ADDED_COLUMNS
from gen.utils.console import captured
from gen.utils.inputs import file_id, without_recording


class TrainingFiles:
    """Finds the files that a run's stored config names.

    Their paths are stored as they were given, so a relative one starts at the folder in which the training ran. If a
    file is not there, the run or the data has moved. Any file of that name then counts, unless `gen` wrote it.

    Args:
        run: The run's folder.
        config: Its stored config.
    """

    def __init__(self, run: Path, config: Config) -> None:
        self._run = run
        self._config = config

    def check_output(self, output: Path, role: str) -> None:
        """Refuse an existing output that is one of the files. `--overwrite` does not lift this refusal."""
        identity = file_id(output)
        with without_recording(), captured():
            for named in self._config.files():
                sources = (DataFile(path, config=self._config) for path in self._locations(named, output))
                if any(file_id(file) == identity for source in sources for file in with_partners(source)):
                    raise GenError(
                        f"{role} {output} holds data of the run {self._run}, whose config names {named}, and is never "
                        "replaced. Name another file, or delete this one yourself."
                    )

    def located_config(self) -> Config:
        """Return the config with the paths of its train and dev files as they are from the current folder."""
        folder = next(self._working_folders(), Path())
        data = self._config.data
        located = {"data.train": data.train, "data.dev": data.dev}
        values: dict[str, Any] = {key: [folder / path for path in paths] for key, paths in located.items() if paths}
        if isinstance(data.encoding, dict):
            values["data.encoding"] = {str(folder / name): codec for name, codec in data.encoding.items()}
        return self._config.updated(values)

    def _locations(self, named: Path, output: Path) -> list[Path]:
        """Return the existing paths that a name in the config may stand for."""
        originals = [named] if named.is_absolute() else [folder / named for folder in self._working_folders()]
        locations = [named, *originals]
        if not (any(map(exists, originals)) or _is_written_by_gen(output)):
            locations.append(output.parent / named.name)
            locations += (folder for folder in output.resolve().parents if folder.name == named.name)  # as for brat
        return list(filter(exists, locations))

    def _working_folders(self) -> Iterator[Path]:
        """Yield the folder in which the training ran: the one from which its `output` leads to the run."""
        parts = self._config.output.parts
        for run in (self._run.absolute(), self._run.resolve()):
            if run.parts[-len(parts) :] == parts:
                yield Path(*run.parts[: -len(parts)])


def _is_written_by_gen(path: Path) -> bool:
    """Return whether a file is an unfinished output, or its first row has a column that a command adds."""
    if is_unfinished(path):
        return True
    source = DataFile(path, expected=ADDED_COLUMNS)
    try:
        first = next(format_of(source).read(source), None)
    except GenError:
        return False
    return isinstance(first, Record) and not ADDED_COLUMNS.isdisjoint(first.fields)
