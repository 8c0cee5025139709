"""`gen export`, and what can be done with its folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache

import httpx
import numpy as np
import pytest
from huggingface_hub import ModelCard
from huggingface_hub.utils import filter_repo_objects

import gen
from gen.decoding.engines.onnx import weights
from gen.decoding.engines.onnx.heads import OnnxHeadEngine
from gen.workflows.export.trial import _is_same
from tests import toy
from tests.manual import ROOT, Manual

pytestmark = pytest.mark.slow

LIMITED = [row | {"max_characters": 4} for row in toy.japanese_rows()[:2]]
# For each run: its task, its rows, and its overrides.
ENCODER_RUNS = {
    "classify": ("classify", toy.labelled_rows(60), ["retrieval.k=2"]),
    "ner": ("ner", toy.entity_rows(60), []),
    "qa": ("qa", toy.question_rows(40), []),
    "match": ("match", toy.pair_rows(200), []),
    "extract": ("extract", toy.record_rows(30), ["extract.fields=[person, 地名, amount, kind]"]),
    "several-labels": ("classify", toy.tagged_rows(40), ["classify.multi_label=true"]),
    "japanese": ("seq2seq", toy.japanese_rows(), ["language=ja", "decoding.num_beams=2", "lengths.target=12"]),
}
TEMPLATES = (
    "ner",
    toy.entity_rows(30),
    ["ner={threshold: 0, nested: true, max_words: 2, labels: {PER: red, LOC: green}}"],
)


@pytest.fixture(scope="module")
def exports(tmp_path_factory, run_folder, run_of, bart):
    """Returns a function that gives a run, its export, and some labelled rows. Tests must not change them."""
    encoder = toy.save_xlm_roberta(tmp_path_factory.mktemp("encoder"))
    (encoder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")

    @cache
    def of(name):
        folder = tmp_path_factory.mktemp(name)
        if name == "t5":
            run = run_folder
            rows = [row | {"max_characters": limit} for row, limit in zip(toy.rows(3, seed=2), (2, 8, 99), strict=True)]
        elif name == "label-words":
            run, rows = run_of("classify")
        else:
            task, training_rows, overrides = ENCODER_RUNS.get(name, TEMPLATES)
            config = toy.settings(encoder if name in ENCODER_RUNS else bart, folder, training_rows) | {
                "task": task,
                "lengths": {},
            }
            gen.train(config, ["training.max_steps=4", "data.hold_out=0.1", *overrides])
            run = folder / "run"
            rows = [*training_rows[2:6], *(LIMITED if name == "japanese" else ())]
        gen.export(run, folder / "export")
        return run, folder / "export", rows

    return of


def export_command(run, output, *more):
    return ["export", "--run", run, "--output", output, *more]


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_every_task_predicts_as_its_run_with_the_small_install_no_writing_and_no_network(exports, tmp_path):
    names = [*ENCODER_RUNS, "t5", "label-words", "templates"]
    cases = []
    for name in names:
        _, folder, rows = exports(name)
        cases.append([str(folder), str(toy.write_jsonl(tmp_path / f"{name}.jsonl", rows)), rows])
    command = [sys.executable, "-m", "tests.small_install"]
    done = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    for name, found in zip(names, json.loads(done.stdout), strict=True):
        run, _, rows = exports(name)
        expected = gen.load(run).predict(rows)
        assert _is_same([found["loaded"], found["generated"]], [expected, expected]), name
        assert found["scored_rows"] == len(rows)


def test_an_export_is_served_with_the_small_install_and_leaves_no_file(exports, tmp_path):
    run, folder, rows = exports(next(iter(ENCODER_RUNS)))
    command = [sys.executable, "-m", "tests.small_install", "serve", "--run", folder, "--port=0"]
    # Python's audit hook does not see what a library writes from C.
    folders = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "GEN_CACHE"], str(tmp_path))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT, env=os.environ | folders) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                predictions = client.post("/predict", json={"rows": rows}).json()["predictions"]
                assert all(client.get(path).is_success for path in ("/", "/run", "/metrics", "/openapi.json"))
        finally:
            server.terminate()
        assert server.wait(30) == 0
    assert _is_same(predictions, gen.load(run).predict(rows))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("override", ["ner.prune=0.001", "ner.proposer=false", "ner.search=exhaustive"])
def test_each_search_for_entities_finds_what_it_finds_in_the_run(exports, override):
    run, folder, rows = exports("templates")
    found, expected = (gen.load(path, [override]).predict(rows) for path in (folder, run))
    assert any(expected)
    assert _is_same(found, expected)


def test_a_t5_writes_on_ctranslate2_and_keeps_to_a_limit_on_onnx_runtime(exports, cli, tmp_path):
    run, folder, rows = exports("t5")
    result = cli("generate", "--run", folder, "--input", toy.write_jsonl(tmp_path / "rows.jsonl", rows), "--output=-")
    assert "with CTranslate2" in result.err
    assert [row["prediction"] for row in result.rows] == gen.load(run).predict(rows)
    assert "truncated" in result.rows[0]["warnings"]


@pytest.mark.parametrize("name", [*ENCODER_RUNS, "t5", "templates"])
def test_it_holds_no_path_no_log_and_no_row_and_all_of_it_is_shared(exports, name):
    run, folder, _ = exports(name)
    files = files_in(folder)
    assert list(filter_repo_objects(files, allow_patterns=gen.SHARED_FILES)) == files
    assert not {"train.log", "predictions.jsonl", "metrics.json", "run.json", "model.safetensors"} & set(files)
    assert any(file.startswith("index/") for file in files) == (name in ("classify", "t5"))
    for file in files:
        content = (folder / file).read_bytes()
        assert str(run.parent.parent).encode() not in content, file
        assert str(ROOT).encode() not in content, file
        assert b"site-packages" not in content, file


def test_the_card_has_the_licence_and_the_pipeline_tag(exports):
    for folder in exports("ner")[:2]:
        card = ModelCard.load(folder / "README.md")
        assert (card.data.license, card.data.pipeline_tag) == ("cc-by-nc-4.0", "token-classification")
        assert "licence is `cc-by-nc-4.0`" in card.text
    assert "licence could not be found" in (exports("t5")[1] / "README.md").read_text()


def test_the_manual_reads_a_classifier_with_onnx_runtime_alone(exports):
    run, folder, _ = exports("classify")
    (code,) = [block for block in Manual.of_today().blocks("export.md", "python") if "onnxruntime" in block]
    names = {}
    exec(code.replace("exports/intents", str(folder)).replace("My card has not arrived", "bal bes"), names)
    expected = gen.load(run, ["classify.blend=[1, 0, 0]"]).predict("bal bes")
    assert names["label"] == expected["label"]
    assert names["probabilities"].max() == pytest.approx(expected["score"], abs=1e-3)


def test_training_targets_that_the_recipe_chose_to_retrieve_need_the_flag(exports, cli, tmp_path):
    run = shutil.copytree(exports("classify")[0], tmp_path / "run")
    manifest = json.loads((run / "run.json").read_bytes())
    manifest["reasons"]["retrieval.k"] = "The recipe chose it."
    (run / "run.json").write_text(json.dumps(manifest))
    assert "--with-training-targets" in cli(*export_command(run, tmp_path / "out")).error
    assert not (tmp_path / "out").exists()
    for option, has_index in {"--with-training-targets": True, "retrieval.k=0": False}.items():
        assert cli(*export_command(run, tmp_path / "out", "--overwrite", option)).status == 0
        assert (tmp_path / "out/index").exists() == has_index


@pytest.mark.parametrize(
    ("steps", "rows", "more", "precision"),
    [
        (63, 200, [], "int8"),
        (0.51, 200, [], "fp32"),
        (63, 199, [], "fp32"),
        (63, 199, ["decoding.precision=int8"], "int8"),
    ],
)
def test_int8_is_used_only_where_the_score_holds(exports, cli, tmp_path, monkeypatch, steps, rows, more, precision):
    monkeypatch.setattr(weights, "_WEIGHT_STEPS", steps)
    monkeypatch.setattr(weights, "_EMBEDDING_STEPS", steps)
    run = exports("ner")[0]
    texts = [row["text"] for row in toy.entity_rows(rows, seed=5)]
    gold = [{"text": text, "entities": found} for text, found in zip(texts, gen.load(run).predict(texts), strict=True)]
    file = toy.write_jsonl(tmp_path / "dev.jsonl", gold)
    result = cli(*export_command(run, tmp_path / "out", "--input", file, *more)).json
    assert (result["precision"], result["f1"]["fp32"]) == (precision, {"onnxruntime": 100})
    evaluated = cli("evaluate", "--run", tmp_path / "out", "--input", file)
    assert f"in {precision} on cpu" in evaluated.err
    assert evaluated.json["f1"] == pytest.approx(result["f1"][precision]["onnxruntime"], abs=0.01)


def test_an_export_that_predicts_otherwise_is_not_kept(exports, cli, tmp_path, monkeypatch):
    run = exports("ner")[0]
    right = OnnxHeadEngine.head_scores
    monkeypatch.setattr(OnnxHeadEngine, "head_scores", lambda *given: list(map(np.flipud, right(*given))))
    assert "would predict only" in cli(*export_command(run, tmp_path / "out")).error
    assert list(tmp_path.iterdir()) == []


def test_folds_are_exported_without_their_rows(exports, tmp_path):
    config = toy.settings(exports("ner")[0], tmp_path, toy.entity_rows(20)) | {"task": "ner", "lengths": {}}
    ensemble = gen.train(config, folds=2)
    assert len(gen.export(tmp_path / "run", tmp_path / "out")["folds"]) == 2
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["README.md", "fold-1", "fold-2", "folds.json"]
    rows = toy.entity_rows(5, seed=1)
    assert _is_same(gen.load(tmp_path / "out").predict(rows), ensemble.predict(rows))


def test_what_cannot_be_exported_is_refused_by_name(exports, unpacked, run_folder, cli, tmp_path):
    slow = tmp_path / "tohoku"
    slow.mkdir()
    gen.train(toy.settings(toy.save_tohoku(slow), slow))
    refused = {
        (run_folder, "decoding.do_sample=true"): "decoding.do_sample=true",
        (run_folder, "retrieval.backend=opensearch"): "searches with opensearch",
        (slow / "run", "seed=0"): "BertJapaneseTokenizer",
        (unpacked("67c8ba8") / "ner-encoder/run", "seed=0"): "copying decoder only for free text",
        (exports("ner")[1], "seed=0"): "an export already",
    }
    for (run, override), reason in refused.items():
        assert reason in cli(*export_command(run, tmp_path / "out", override)).error
        assert list(tmp_path.iterdir()) == [slow]


def test_only_an_earlier_export_is_replaced_and_never_another_file(exports, cli, tmp_path):
    run, earlier, _ = exports("ner")
    output = shutil.copytree(earlier, tmp_path / "out")
    assert "Add --overwrite" in cli(*export_command(run, output)).error
    (output / "notes.txt").write_text("mine")
    assert "notes.txt, which would be lost" in cli(*export_command(run, output, "--overwrite")).error
    assert "is not an export" in cli(*export_command(run, run, "--overwrite")).error
    rows = toy.write_jsonl(tmp_path / "rows.jsonl", toy.entity_rows(2))
    assert cli("generate", "--run", output, "--input", rows, "--output", output / "model.json", "--overwrite").error
    assert files_in(output) == sorted([*files_in(earlier), "notes.txt"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("decoding.precision=int8", "only in fp32"),
        ("decoding.engine=transformers", "the export is for ctranslate2 and onnxruntime"),
        ("decoding.do_sample=true", "does not search with decoding.do_sample"),
        ("retrieval.backend=opensearch", "uses no network"),
        ("device=cuda", "runs on the CPU"),
        ("language=de", "fixed in an export"),
    ],
)
def test_a_setting_that_only_a_run_can_follow_is_named(exports, override, message):
    with pytest.raises(gen.GenError, match=message):
        gen.load(exports("t5")[1], [override]).predict("bal")


def test_an_export_cannot_be_trained_or_extended(exports, cli, tmp_path):
    _, folder, rows = exports("t5")
    with pytest.raises(gen.GenError, match="is an export"):
        gen.train(toy.settings(folder, tmp_path))
    with pytest.raises(gen.GenError, match="no torch model"):
        _ = gen.load(folder).model
    assert (
        "is an export" in cli("extend", "--run", folder, "--input", toy.write_jsonl(tmp_path / "a.jsonl", rows)).error
    )


def test_the_names_of_a_dictionary_are_not_exported_unannounced(exports, cli, tmp_path):
    run, plain, _ = exports("ner")
    shutil.copytree(run, tmp_path / "run")
    fitted = json.loads((run / "fitted.json").read_bytes())
    (tmp_path / "run/fitted.json").write_text(json.dumps(fitted | {"entries": [["bal", "PER"], ["ban", "PER"]]}))
    told = cli("export", "--run", tmp_path / "run", "--output", tmp_path / "export").err
    for text in (told, (tmp_path / "export/README.md").read_text(encoding="utf-8")):
        assert "the 2 names of ner.dictionary" in text
    assert "ner.dictionary" not in (plain / "README.md").read_text(encoding="utf-8")


def test_a_damaged_or_newer_export_is_refused_and_one_of_links_as_in_the_hubs_cache_is_not(exports, tmp_path):
    _, whole, rows = exports("classify")
    folder = tmp_path / "snapshot"
    (tmp_path / "blobs").mkdir()
    for number, name in enumerate(files_in(whole)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(shutil.copy(whole / name, tmp_path / "blobs" / str(number)))
    assert gen.load(folder).predict(rows) == gen.load(whole).predict(rows)
    for name in set(files_in(whole)) - {"README.md"}:
        content = (folder / name).read_bytes()
        start = content[: len(content) * 3 // 5]
        for damaged in (start, start.ljust(len(content), b"\1")):
            (folder / name).write_bytes(damaged)
            with pytest.raises(gen.GenError):
                gen.load(folder).predict(rows)
        (folder / name).write_bytes(content)
    (folder / "export.json").write_text('{"format_version": 2}')
    with pytest.raises(gen.GenError, match="Upgrade gen"):
        gen.load(folder)
