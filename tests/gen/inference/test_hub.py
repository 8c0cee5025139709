"""Naming runs on the hub, and sharing them. Nothing is uploaded or downloaded: the hub's own cache stands in for it."""

import shutil
from pathlib import Path
from unittest.mock import create_autospec

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects
from transformers import AutoTokenizer

import gen
from tests import toy
from tests.manual import Manual

EMAIL = "ann@private.example"
STRAY_FILES = [
    "customers.csv",
    "customers.json",
    "notes.md",
    "notes.txt",
    "label.py",
    "new.parquet",
    "report.html",
    ".env",
    "bad-rows.jsonl",
    "backup/config.json",
    "backup/README.md",
    "checkpoints/checkpoint-5/config.json",
    "checkpoints/checkpoint-5/model.safetensors",
    "index/customers.json",
    "index/documents.partial",
]


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def copy_files(names, source, target):
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, target / name)
    return target


@pytest.fixture
def upload(tmp_path, monkeypatch):
    """Runs the manual's upload code on a folder, and returns a folder with the files that it would send."""
    for name in ("create_repo", "upload_folder"):
        monkeypatch.setattr(huggingface_hub, name, create_autospec(getattr(huggingface_hub, name)))

    def run(folder):
        (code,) = Manual.of_today().blocks("runs.md", "py")  # a `python` block would be run with a real upload
        exec(code.replace('"runs/headlines"', repr(str(folder))), {})
        options = huggingface_hub.upload_folder.call_args.kwargs
        assert options["folder_path"] == str(folder)
        patterns = {key: options.get(key) for key in ("allow_patterns", "ignore_patterns")}
        return copy_files(filter_repo_objects(files_in(folder), **patterns), folder, tmp_path / "uploaded")

    return run


def add_stray_files(*folders):
    for folder in folders:
        for name in STRAY_FILES:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(EMAIL)


def check_upload(upload, folder, rows):
    """Check that the upload has no private file, and predicts as the run does. Return its folder."""
    uploaded = upload(folder)
    names = files_in(uploaded)
    assert [name for name in names if EMAIL.encode() in (uploaded / name).read_bytes()] == []
    assert [name for name in names if name.endswith((".jsonl", ".log", "metrics.json"))] == []
    assert gen.load(uploaded).predict(rows, explain=True) == gen.load(folder).predict(rows, explain=True)
    return uploaded


@pytest.mark.slow
def test_folds_are_shared_without_their_training_rows(upload, t5, tmp_path):
    rows = [row | {"email": EMAIL} for row in toy.labelled_rows(24)]
    config = toy.settings(t5, tmp_path, [*rows, {"email": EMAIL}]) | {"task": "classify"}
    gen.train(config, ["retrieval.k=0"], folds=2, skip_bad_rows=True)
    folder = tmp_path / "run"
    assert EMAIL in (folder / "out-of-fold.jsonl").read_text()
    add_stray_files(folder, folder / "fold-1")
    uploaded = check_upload(upload, folder, rows)
    content = b"".join((uploaded / name).read_bytes() for name in files_in(uploaded))
    assert [row for row in rows if row["text"].encode() in content] == []


@pytest.mark.slow
def test_a_run_of_a_comparison_is_shared_with_its_reranker_and_large_index(upload, config, tmp_path, monkeypatch):
    monkeypatch.setattr("retrieval.index.MOST_EXACT", 10)
    rows = [row | {"email": EMAIL} for row in toy.rows(120)]
    toy.write_jsonl(tmp_path / "train.jsonl", rows[:110])
    config["data"]["test"] = str(toy.write_jsonl(tmp_path / "test.jsonl", rows[110:]))
    gen.compare(config, {"retrieval.k": [1, 2]}, ["retrieval.rerank=true"], seeds=1)
    (folder,) = tmp_path.glob("run-compare/retrieval.k=2/seed-*")
    assert (folder / "predictions.jsonl").exists()
    add_stray_files(folder)
    # The comparison as a whole is not a run, and none of it is sent.
    assert not upload(tmp_path / "run-compare").exists()
    uploaded = check_upload(upload, folder, rows[:5])
    assert {"index/reranker.json", "index/bm25-110/postings.data.npy"} <= set(files_in(uploaded))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["seq2seq", "copying", "classify", "ner", "qa", "match", "extract"])
def test_a_run_of_each_task_is_shared_without_the_files_beside_it(upload, run_of, tmp_path, task):
    run, rows = run_of(task)
    folder = shutil.copytree(run, tmp_path / "run")
    add_stray_files(folder)
    uploaded = check_upload(upload, folder, rows)
    assert set(files_in(run)) - set(files_in(uploaded)) <= {"metrics.json", "train.log"}


@pytest.mark.parametrize("save", [toy.save_bert, toy.save_tohoku, toy.save_byt5, toy.save_marian, toy.save_m2m100])
def test_every_file_of_a_tokenizer_is_shared(upload, tmp_path, save):
    (tmp_path / "base").mkdir()
    AutoTokenizer.from_pretrained(save(tmp_path / "base")).save_pretrained(tmp_path / "run")
    assert files_in(upload(tmp_path / "run")) == files_in(tmp_path / "run")


@pytest.fixture
def hub(run_folder, run_of, t5, tmp_path, monkeypatch):
    """The hub's own cache, offline, with two runs and a model that is none. Returns the look-ups that are made."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for name, folder in {"team--headlines": run_folder, "team--pairs": run_of("match")[0], "team--t5": t5}.items():
        shutil.copytree(folder, tmp_path / f"hub/models--{name}/snapshots" / ("a" * 40))
        (refs := tmp_path / f"hub/models--{name}/refs").mkdir()
        for ref in ("main", "v1"):
            (refs / ref).write_text("a" * 40)
    download = create_autospec(huggingface_hub.snapshot_download, side_effect=huggingface_hub.snapshot_download)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    toy.write_jsonl(Path("rows.jsonl"), toy.rows(3))
    Path("names.csv").write_text("name\n" + "\n".join(toy.PEOPLE[:3]))
    return download.call_args_list


@pytest.mark.parametrize("name", ["hf://team/headlines", Path("hf://team/headlines@v1"), ["hf://team/headlines"] * 2])
def test_python_opens_a_run_on_the_hub(hub, run_folder, name):
    assert gen.load(name).predict("bal ban bar") == gen.load(run_folder).predict("bal ban bar")


def test_a_download_takes_only_the_files_that_are_shared(hub, upload, run_folder):
    gen.load("hf://team/headlines@v1")
    options = hub[-1].kwargs
    assert options["revision"] == "v1"
    wanted = filter_repo_objects([*files_in(run_folder), *STRAY_FILES], allow_patterns=options["allow_patterns"])
    assert list(wanted) == files_in(upload(run_folder))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("headlines", ["generate", "--input=rows.jsonl", "--output=-"]),
        ("headlines", ["evaluate", "--input=rows.jsonl"]),
        ("pairs", ["dedupe", "--input=names.csv", "--output=-"]),
    ],
)
def test_commands_open_a_run_on_the_hub(hub, cli, run_folder, run_of, name, arguments):
    local = cli(*arguments, "--run", run_folder if name == "headlines" else run_of("match")[0])
    shared = cli(*arguments, f"--run=hf://team/{name}@v1")
    assert (shared.status, shared.out) == (0, local.out)


def test_a_run_on_the_hub_is_not_extended(hub, cli):
    error = cli("extend", "--run=hf://team/headlines@v1", "--input=rows.jsonl").error
    assert "`hf download team/headlines --revision v1 --local-dir DIR`" in error
    assert hub == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf://team/t5", "hf://team/t5 is on the hub, but is not a run"),
        ("hf://team/none", "cannot download hf://team/none"),
        ("hf://team/headlines@v2", "cannot download hf://team/headlines@v2"),
        ("hf://headlines", "Write hf://team/name"),
        ("hf://team/headlines/fold-1", "Write hf://team/name"),
    ],
)
def test_a_wrong_name_on_the_hub_is_explained(hub, name, message):
    with pytest.raises(gen.GenError, match=message):
        gen.load(name)


def test_a_folder_that_is_missing_is_never_looked_up_on_the_hub(hub, cli, tmp_path):
    messages = []
    for call in (lambda: gen.load("team/headlines"), lambda: gen.dedupe(["Acme"], run="team/headlines")):
        with pytest.raises(gen.GenError) as raised:
            call()
        messages.append(str(raised.value))
    for arguments in (
        ["generate", "--input=rows.jsonl", "--output=-"],
        ["evaluate", "--input=rows.jsonl"],
        ["dedupe", "--input=names.csv", "--output=-"],
        ["serve", "--port=0"],
    ):
        messages.append(cli(*arguments, "--run=team/headlines").error)
    for message in messages:
        assert str(tmp_path / "team" / "headlines") in message
        assert "hf://team/name" in message
    assert "is not a run" in cli("extend", "--run=team/headlines", "--input=rows.jsonl").error
    Path("team/headlines").mkdir(parents=True)
    with pytest.raises(gen.GenError, match=r"it has no run\.json"):
        gen.load("team/headlines")
    assert hub == []
