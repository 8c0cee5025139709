"""`make results`, its file of results, and the tables in the docs."""

import re
import shutil
from pathlib import Path
from statistics import stdev

import pytest
import results
import score_tables
import simple_baselines
from score_tables import Result, append_result, full_table, read_results, summary_table

import gen
from gen import GenError
from tests import toy
from tests.manual import ROOT, Manual

OWN_FILES = ["--train", "train.jsonl", "--test", "test.jsonl"]


@pytest.fixture
def measured(tmp_path, monkeypatch):
    """Work in a folder with a user's files, and return the list of the methods that get measured."""
    monkeypatch.chdir(tmp_path)
    toy.write_jsonl(Path("train.jsonl"), toy.labelled_rows(120))
    toy.write_jsonl(Path("test.jsonl"), toy.labelled_rows(30, seed=1))
    methods = []

    def in_this_process(work, data, method, *arguments):
        methods.append(method)
        return work(data, method, *arguments)

    monkeypatch.setattr(results, "in_fresh_process", in_this_process)
    monkeypatch.setenv("TRANSFORMERS_VERBOSITY", "error")
    return methods


@pytest.fixture
def project(measured, tmp_path, monkeypatch):
    """Stand in for the repository, with one named data set."""
    for name in ("README.md", "docs/results.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "benchmarks").mkdir()
    entry = "toy: {title: Toy labels, task: classify, train: train.jsonl, test: test.jsonl, train_rows: 40, minutes: 2}"
    (tmp_path / "benchmarks/datasets.yaml").write_text(entry)
    monkeypatch.setattr(score_tables, "ROOT", tmp_path)
    monkeypatch.setattr(score_tables, "PUBLISHED", tmp_path / "benchmarks/results.jsonl")


def result(method, *scores, **more):
    return Result(data="toy", task="classify", method=method, metric="accuracy", scores=list(scores), **more)


def test_the_tables_in_the_docs_are_those_of_the_results_file():
    for path, text in score_tables.generated_pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python benchmarks/score_tables.py"


def test_every_published_result_is_in_the_table_and_has_the_usual_budget():
    data_sets = score_tables.named_data_sets()
    for (data, method), found in read_results(score_tables.PUBLISHED).items():
        assert method in score_tables.methods_of(data_sets[data].task, data_sets[data])
        assert found.minutes in (None, score_tables.named_data_sets()[found.data].minutes)


def test_the_benchmarks_that_the_results_name_exist():
    page = Manual.of_today().pages["results.md"]
    scripts = set(re.findall(r"\bbench ([a-z_]+)", page)) | set(re.findall(r"benchmarks/([a-z_]+)\.py", page))
    assert scripts and scripts <= {path.stem for path in ROOT.glob("benchmarks/*.py")}


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([70], "| 70.0 | **80.0** | SetFit | frozen encoder and logistic regression |"),
        ([90], "| **90.0** | 80.0 | SetFit | frozen encoder and logistic regression |"),
        ([82, 76], "| 79.0 ±4.2 | **80.0** | SetFit | frozen encoder and logistic regression |"),
    ],
)
def test_bold_is_the_best_of_a_row_and_every_run_is_shown(own, expected):
    found = {("toy", row.method): row for row in (result("gen", *own), result("ngram-svm", 60), result("setfit", 80))}
    assert summary_table(found, {"toy": "Toy"}).splitlines()[2].endswith(expected)
    table = full_table(found, {"toy": "Toy"})
    assert table.count("**") == 2
    assert all(f"{score:.1f}" in table for score in own)
    assert re.search(r"frozen encoder.*\| not run \|", table)


def test_a_short_training_is_run_with_three_seeds():
    data_sets = [score_tables.DataSet(title="Toy", train="train.csv", minutes=minutes) for minutes in (3, 5)]
    assert [list(data.seeds) for data in data_sets] == [[0, 1, 2], [0]]


def test_a_score_with_no_rival_is_not_bold():
    assert "| 70.0 | not run |" in summary_table({("toy", "gen"): result("gen", 70)}, {"toy": "Toy"})


def test_a_line_that_was_partly_written_is_replaced_and_a_damaged_one_is_named(tmp_path):
    file = tmp_path / "results.jsonl"
    append_result(file, result("gen", 70))
    file.write_text(file.read_text() + '{"data": "to')
    assert list(read_results(file)) == [("toy", "gen")]
    append_result(file, result("gen", 75))
    assert read_results(file)["toy", "gen"].score == 75
    file.write_text(file.read_text() + "{}\n")
    with pytest.raises(GenError, match="line 3"):
        read_results(file)


@pytest.mark.slow
def test_own_files_are_scored_and_an_interrupted_table_resumes(measured, bert, monkeypatch, capsys):
    arguments = [*OWN_FILES, "--methods=gen,ngram-svm,frozen-encoder", f"--model={bert}", "--minutes=0.02"]
    published = score_tables.PUBLISHED.read_bytes()

    def interrupt(problem):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(simple_baselines, "frozen_encoder", interrupt)
        results.main(arguments)
    results.main(arguments)
    assert measured == ["gen", "ngram-svm", "frozen-encoder", "frozen-encoder"]
    found = {method: row for (_, method), row in read_results(results.TRIALS).items()}
    assert {row.test_rows for row in found.values()} == {30}
    assert all(row.training_seconds and row.rows_per_second and row.machine and row.date for row in found.values())
    assert found["ngram-svm"].score > 60
    assert f"{found['ngram-svm'].score:.1f}" in capsys.readouterr().out
    assert score_tables.PUBLISHED.read_bytes() == published


@pytest.mark.slow
def test_a_run_of_gen_is_kept_on_request(measured, bert):
    results.main([*OWN_FILES, "--methods=gen", f"--model={bert}", "--minutes=0.02", "--keep=kept"])
    (settings,) = Path("kept").rglob("run.json")
    assert gen.load(settings.parent).predict("bal")["label"]


def test_a_data_set_can_give_a_baseline_its_checkpoint(measured, bert):
    files = {"train": "train.jsonl", "test": "test.jsonl"}
    data = score_tables.DataSet(title="Toy", baseline_models={"frozen-encoder": str(bert)}, **files)
    assert results.measure_run(data, "frozen-encoder", results.Options(), 0).model == str(bert)


def test_changed_files_or_options_are_measured_again(measured):
    arguments = [*OWN_FILES, "--methods=ngram-svm"]
    for more in ([], [], ["--test-rows=10"]):
        results.main([*arguments, *more])
    toy.write_jsonl(Path("test.jsonl"), toy.labelled_rows(20, seed=2))
    results.main(arguments)
    assert [row.test_rows for row in read_results(results.TRIALS).values()] == [30, 10, 20]
    assert len(measured) == 3


def test_a_named_data_set_updates_the_docs_and_is_measured_again_on_request(project, measured, monkeypatch):
    results.main(["--methods=ngram-svm"])
    found = read_results(score_tables.PUBLISHED)["toy", "ngram-svm"]
    assert len(found.scores) == 3
    row = f"| Toy labels: accuracy | not run | {found.score:.1f} ±{stdev(found.scores):.1f} in "
    assert row in Path("README.md").read_text(encoding="utf-8")

    results.main(["--methods=ngram-svm", "--again"])
    monkeypatch.setattr(results, "commit", lambda: "another")
    results.main(["--methods=ngram-svm"])
    assert len(measured) == 3
    results.main(["--methods=ngram-svm", "--again"])
    assert len(measured) == 6


def test_each_run_has_its_own_sample_of_the_training_rows(project, monkeypatch):
    samples = []
    fit = simple_baselines.ngram_svm
    monkeypatch.setattr(simple_baselines, "ngram_svm", lambda problem: samples.append(problem.train) or fit(problem))
    results.main(["--methods=ngram-svm"])
    assert list(map(len, samples)) == [40, 40, 40]
    assert samples[0] != samples[1]


def test_the_learning_rate_is_chosen_on_dev_and_not_on_test(measured, monkeypatch):
    toy.write_jsonl(Path("dev.jsonl"), [{"text": "bal", "label": "red"}])
    toy.write_jsonl(Path("test.jsonl"), [{"text": "ban", "label": "green"}])
    *_, best_on_dev, _ = score_tables.BASELINES["setfit"].learning_rates

    def fit(problem):
        return lambda rows: [{"label": "red" if problem.learning_rate == best_on_dev else "green"} for _ in rows]

    monkeypatch.setattr("fine_tuned_baselines.setfit", fit)
    results.main([*OWN_FILES, "--dev=dev.jsonl", "--methods=setfit"])
    (found,) = read_results(results.TRIALS).values()
    assert found.learning_rate == best_on_dev
    assert found.score == 0


def test_a_cell_that_fails_does_not_stop_the_others(measured, tmp_path):
    with pytest.raises(GenError, match="frozen-encoder on train"):
        results.main([*OWN_FILES, "--methods=ngram-svm,frozen-encoder", f"--model={tmp_path / 'absent'}"])
    assert [method for _, method in read_results(results.TRIALS)] == ["ngram-svm"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["routers"], "no data set 'routers'. Choose from reuters"),
        (["reuters"], "train.jsonl.gz does not exist"),
        (["--train=train.jsonl"], "needs both --train and --test"),
        ([*OWN_FILES, "--methods=lead-words"], "no method 'lead-words'. Choose from gen, ngram-svm"),
    ],
)
def test_a_mistake_is_named_before_anything_is_measured(measured, arguments, message):
    with pytest.raises(GenError, match=message):
        results.main(arguments)
    assert not measured
