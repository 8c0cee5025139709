"""Every stored format carries a version."""

from pathlib import Path


def check_version(path: Path, stored: int, newest: int) -> None:
    if stored > newest:
        raise ValueError(f"{path} has format {stored}, and this release reads up to {newest}. Upgrade gen.")
