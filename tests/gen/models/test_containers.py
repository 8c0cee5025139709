"""Threads and batches follow a container's limits, which files under a temporary folder stand for."""

import subprocess
import sys

import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

import gen
from gen.decoding.engines.plain import PlainEngine
from gen.models import cgroups, cores
from gen.models.cores import usable_cores
from gen.models.memory import free_memory
from tests import toy

HOST_CORES = 4
V1 = "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n"
V2 = "0::/\n"
V2_SERVICE = "0::/system.slice/gen.service\n"
ONE_CORE = {"cpu.max": "100000 100000\n"}
ROWS = toy.rows(12, seed=3)


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Returns a function that writes the cgroup files, on a host on which the user has not set any threads."""
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path / "mount")
    monkeypatch.setattr(cores, "_physical_cores", lambda: HOST_CORES)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def write(memberships, files):
        cgroups.MEMBERSHIPS.write_text(memberships)
        for name, text in files.items():
            (cgroups.MOUNT / name).parent.mkdir(parents=True, exist_ok=True)
            (cgroups.MOUNT / name).write_text(text)

    before = torch.get_num_threads()
    torch.set_num_threads(HOST_CORES)
    yield write
    torch.set_num_threads(before)


@pytest.mark.parametrize("has_torch", [True, False])
@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        (V2, {"cpu.max": "200000 100000\n"}, 2),
        (V2, {"cpu.max": "25000 100000\n"}, 1),
        (V2, {"cpu.max": "250000 100000\n"}, 3),
        (V2, {"cpu.max": "6400000 100000\n"}, HOST_CORES),
        (V2, {"cpu.max": "max 100000\n"}, HOST_CORES),
        (V2_SERVICE, {"system.slice/gen.service/cpu.max": "300000 100000\n", "system.slice/cpu.max": "2 1\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "100000\n", "cpu/docker/abc/cpu.cfs_period_us": "100000\n"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, HOST_CORES),
    ],
)
def test_the_cores_follow_the_quota(container, monkeypatch, memberships, files, expected, has_torch):
    container(memberships, files)
    with monkeypatch.context() as patch:
        if not has_torch:
            patch.delitem(sys.modules, "torch")
        assert usable_cores() == expected


def test_there_are_no_limits_on_a_system_without_cgroups(container):
    assert usable_cores() == HOST_CORES
    assert cgroups.memory_left() is None


def test_threads_that_the_user_has_set_win_over_the_quota(container, monkeypatch):
    container(V2, ONE_CORE)
    torch.set_num_threads(3)
    assert usable_cores() == 3
    torch.set_num_threads(HOST_CORES)
    monkeypatch.setenv("OMP_NUM_THREADS", str(HOST_CORES))
    assert usable_cores() == HOST_CORES
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "torch")
        assert usable_cores() == HOST_CORES


def test_the_cores_are_counted_without_torch():
    script = "import sys; from gen.models.cores import usable_cores; usable_cores(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_training_and_prediction_keep_to_the_quota_and_restore_the_callers_threads(container, config):
    container(V2, ONE_CORE)
    threads = set()
    with register_module_forward_pre_hook(lambda *_: threads.add(torch.get_num_threads())):
        gen.train(config).predict(ROWS)
        converted = gen.load(config["output"], ["decoding.engine=ctranslate2"])
        converted.predict(ROWS)
    assert threads == {1}
    assert converted._predictor.generator.choice.engine.workers == 1
    assert torch.get_num_threads() == HOST_CORES


def test_loading_ctranslate2_leaves_the_threads_of_torch_alone(container, run_folder):
    gen.load(run_folder, ["decoding.engine=ctranslate2"]).predict(ROWS[:1])
    assert torch.get_num_threads() == HOST_CORES


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        (V2, {"memory.max": "9000\n", "memory.current": "5000\n", "memory.stat": "anon 4000\ninactive_file 1000\n"}),
        (
            V2_SERVICE,
            {
                "system.slice/gen.service/memory.max": "max\n",
                "system.slice/gen.service/memory.current": "1000\n",
                "system.slice/memory.max": "9000\n",
                "system.slice/memory.current": "4000\n",
            },
        ),
        (
            V1,
            {
                "memory/memory.limit_in_bytes": "9000\n",
                "memory/memory.usage_in_bytes": "6000\n",
                "memory/memory.stat": "total_active_file 500\ntotal_inactive_file 1500\n",
            },
        ),
    ],
)
def test_free_memory_is_what_the_limit_leaves_and_the_file_cache(container, memberships, files):
    container(memberships, files)
    assert free_memory("cpu") == free_memory("mps") == 5000


def test_batches_are_smaller_under_a_memory_limit_unless_the_user_sizes_them(container, run_folder, monkeypatch):
    search = PlainEngine._search
    sizes = []

    def recorded(self, sources, count):
        sizes.append(len(sources))
        return search(self, sources, count)

    monkeypatch.setattr(PlainEngine, "_search", recorded)
    container(V2, ONE_CORE | {"memory.max": "50000\n", "memory.current": "0\n"})
    limited = gen.load(run_folder).predict(ROWS)
    assert 1 < max(sizes) < len(ROWS)
    assert gen.load(run_folder, ["decoding.batch_tokens=4096"]).predict(ROWS) == limited
    assert sizes[-1] == len(ROWS)


def fail_in_torch():
    torch.empty(1 << 60, dtype=torch.uint8)


def fail_in_python():
    bytearray(1 << 60)


def fail_in_ctranslate2():
    raise RuntimeError("std::bad_alloc")


@pytest.mark.slow
@pytest.mark.parametrize("fail", [fail_in_torch, fail_in_python, fail_in_ctranslate2])
def test_a_failed_cpu_allocation_halves_the_batch_and_at_last_gives_a_remedy(run_folder, config, monkeypatch, fail):
    run = gen.load(run_folder)
    expected = run.predict(ROWS)
    search = PlainEngine._search

    def limited(self, sources, count):
        if len(sources) > 3:
            fail()
        return search(self, sources, count)

    monkeypatch.setattr(PlainEngine, "_search", limited)
    assert run.predict(ROWS) == expected
    with register_module_forward_pre_hook(lambda *_: fail()):
        with pytest.raises(gen.GenError, match=r"does not fit .* give the process more memory"):
            run.predict(ROWS)
        with pytest.raises(gen.GenError, match=r"ran out of memory\. Not even one example"):
            gen.train(config)
    monkeypatch.setattr("transformers.AutoModelForSeq2SeqLM.from_pretrained", lambda *_, **__: fail())
    with pytest.raises(gen.GenError, match="does not fit in memory"):
        gen.load(run_folder).predict(ROWS)
