import json
import shutil

import pytest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import gen
from tests import toy

pytestmark = pytest.mark.slow

ROWS = toy.rows(20, seed=9)
INDEX_FILES = ["index/bm25-400/counts.npz", "index/documents.arrow", "index/corpus.json"]


@pytest.fixture
def copy(run_folder, tmp_path):
    return shutil.copytree(run_folder, tmp_path / "copy")


def test_a_moved_run_predicts_the_same_without_its_training_file(model, tmp_path):
    overrides = ["retrieval.k=2", "lengths.source=6", "decoding.num_beams=3", "decoding.no_repeat_ngram_size=1"]
    before = gen.train(toy.settings(model, tmp_path), overrides + toy.QUICK_LEARNING).predict(ROWS)
    (tmp_path / "train.jsonl").unlink()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert gen.load(moved).predict(ROWS) == before
    assert gen.load(moved, ["decoding.no_repeat_ngram_size=0", "lengths.source=32"]).predict(ROWS) != before


def test_plain_transformers_opens_a_run_and_writes_the_same(run_folder):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(run_folder), AutoTokenizer.from_pretrained(run_folder)
    plain = [model.generate(**tokenizer(row["source"], return_tensors="pt"))[0] for row in ROWS]
    ours = gen.load(run_folder, ["retrieval.k=0"]).predict(ROWS)
    assert len(set(ours)) > 5
    assert ours == tokenizer.batch_decode(plain, skip_special_tokens=True)


def test_a_run_holds_no_pickle_and_all_its_files_are_equally_readable(run_folder):
    files = [path for path in run_folder.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {
        ".json",
        ".yaml",
        ".log",
        ".safetensors",
        ".npz",
        ".arrow",
        ".model",
        ".md",
    }
    assert len({path.stat().st_mode for path in files}) == 1


def test_rows_may_have_the_tasks_names_or_the_files(run_folder):
    run = gen.load(run_folder)
    assert run.predict([{"article": row["source"]} for row in ROWS]) == run.predict(ROWS)
    assert run.predict([]) == []
    assert len(run.predict([{"source": ""}])) == 1
    with pytest.raises(gen.GenError, match=r"rows\[0\] is a list"):
        run.predict([["bal"]])


@pytest.mark.parametrize("override", ["training.epochs=9", "model=other", "data.train=other.jsonl"])
def test_what_training_fixed_cannot_be_overridden(run_folder, override):
    with pytest.raises(gen.GenError, match="fixed by training"):
        gen.load(run_folder, [override])


def test_a_newer_run_is_refused(copy):
    (copy / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(gen.GenError, match="Upgrade gen"):
        gen.load(copy)


@pytest.mark.parametrize("name", ["run.json", "config.json", "model.safetensors", "tokenizer.json", *INDEX_FILES])
@pytest.mark.parametrize("damage", ["halved", "missing"])
def test_a_damaged_run_gets_a_message(copy, name, damage):
    content = (copy / name).read_bytes()
    (copy / name).unlink()
    if damage == "halved":
        (copy / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(gen.GenError, match=str(copy)):
        gen.load(copy)


@pytest.mark.parametrize("task", ["seq2seq", "classify", "ner", "qa", "match"])
def test_one_dict_is_one_row(run_of, task):
    folder, (row, *_) = run_of(task)
    run = gen.load(folder)
    assert run.predict(row) == run.predict([row])[0]
    assert run.predict(row, scores=True) == run.predict([row], scores=True)[0]
    assert run.evaluate(row) == run.evaluate([row])


def test_a_dict_of_columns_is_not_taken_for_one_row(run_folder):
    with pytest.raises(gen.GenError, match="Give a list of rows"):
        gen.load(run_folder).predict({"source": ["bal", "ban"]})
