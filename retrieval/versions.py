"""Checks the format version that every stored file has."""

from pathlib import Path


def check_version(path: Path, stored: int, newest: int) -> None:
    """Raise a ValueError if a file was written in a newer format than this release can read."""
    if stored > newest:
        raise ValueError(f"{path} has format {stored}, and this release reads up to {newest}. Upgrade gen.")
