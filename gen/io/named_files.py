"""Protects the data files that a config names, whether or not a command reads them."""

from pathlib import Path

from gen.config.schema import Config
from gen.io.annotations.brat import brat_files
from gen.io.parallel import has_parallel_ending, possible_partners
from gen.io.plain_text import text_files
from gen.io.records import DataFile
from gen.utils.inputs import protect_input


def protect_config_files(config: Config) -> None:
    """Keep the current command from writing over any file that the config names, or over its partners."""
    for path in config.files():
        protect_data_file(DataFile(path, config=config))


def protect_data_file(source: DataFile) -> None:
    """Protect a data file and the files that would be read with it: parallel targets, or brat's texts and spans."""
    for path in with_partners(source):
        protect_input(path)


def with_partners(source: DataFile) -> list[Path]:
    """Return the path of a data file, and those of the files that would be read with it."""
    partners = brat_files(source) + (text_files(source.path) if source.path.is_dir() else [])
    given_format = source.config.data.format if source.config else None
    if given_format == "parallel" or has_parallel_ending(source):
        partners += possible_partners(source)
    return [source.path, *partners]
