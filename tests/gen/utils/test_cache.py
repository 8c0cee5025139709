import os
import shutil

import pytest

from gen.utils.cache import cached, find_cached


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GEN_CACHE", str(tmp_path))
    return tmp_path


def fill(folder):
    (folder / "file").write_text("text")


@pytest.mark.parametrize("name", ["examples-2024", "examples-old", "partial-results", "partial-training"])
def test_only_the_caches_own_entries_are_deleted(root, name):
    (root / name).mkdir()
    fill(root / name)
    os.utime(root / name, (0, 0))
    for key in range(10):
        os.utime(cached("examples", key, fill).folder, (key + 1, key + 1))
    assert (root / name / "file").exists()
    assert [key for key in range(10) if find_cached("examples", key)] == list(range(4, 10))


def test_what_a_killed_job_left_is_deleted_once_it_is_old(root):
    scratch_folders = []
    cached("examples", 0, lambda folder: scratch_folders.append(folder.parent))
    (left,) = scratch_folders
    shutil.copytree(find_cached("examples", 0), left)
    cached("examples", 0, fill)
    assert left.exists()
    os.utime(left, (0, 0))
    cached("examples", 0, fill)
    assert not left.exists()
