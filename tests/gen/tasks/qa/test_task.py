import json
import re

import pytest

import gen
from tests import toy

pytestmark = pytest.mark.slow

LEARNING = ["training.max_steps=900", "training.batch_size=16", "training.learning_rate=4e-3", "training.dropout=0"]
TEST = toy.question_rows(60, seed=1)
FILLER = " ".join(toy.FILLERS * 20)


def settings(model, folder, rows):
    return toy.settings(model, folder, rows) | {"task": "qa", "decoding": {}, "lengths": {"source": 36, "target": 8}}


@pytest.fixture(scope="module")
def qa_run(t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qa")
    rows = toy.question_rows(800)
    rows += [row | {"context": f"{FILLER[:59]} {row['context']}"} for row in rows[:200]]
    gen.train(settings(t5, folder, rows), [*LEARNING, "data.hold_out=0.1"])
    return folder / "run"


@pytest.fixture
def test_file(tmp_path):
    return toy.write_jsonl(tmp_path / "test.jsonl", TEST)


def test_generate_and_evaluate(qa_run, cli, test_file, tmp_path):
    rows = cli("generate", "--run", qa_run, "--input", test_file, "--output=-").rows
    for row in rows:
        text, start, end, _ = row["prediction"].values()
        assert (text, start, end) == ("", None, None) or text == row["context"][start:end] != ""
    metrics = cli("evaluate", "--run", qa_run, "--input", test_file, "--by=question").json
    assert metrics["f1"] > 80 > metrics["baselines"]["no_answer"]["f1"]
    assert metrics["f1"] == pytest.approx((metrics["by"]["red"]["f1"] + metrics["by"]["blue"]["f1"]) / 2, abs=0.01)
    del metrics["rules"]
    found = toy.write_jsonl(tmp_path / "found.jsonl", rows)
    assert cli("evaluate", "--task=qa", "--predictions", found, "--by=question").json == metrics
    assert "did you mean question" in cli("evaluate", "--task=qa", "--predictions", found, "--by=questoin").error


def test_the_answer_is_found_in_the_last_window(qa_run):
    context = f"{FILLER}\n\n{toy.PLACES[0]} {toy.FILLERS[0]}"
    (found,) = gen.load(qa_run, ["qa.no_answer_threshold=1"]).predict([{"question": "blue", "context": context}])
    assert (found["text"], found["start"]) == (toy.PLACES[0], len(FILLER) + 2)


def test_the_tuned_threshold_is_stored_and_can_be_overridden(qa_run):
    assert 0 < json.loads((qa_run / "tuned.json").read_bytes())["qa.no_answer_threshold"] < 1
    found = gen.load(qa_run, ["qa.no_answer_threshold=1", "qa.n_best=3"]).predict(TEST)
    assert all(each["text"] for each in found)
    assert max(len(each["alternatives"]) for each in found) == 2


def test_an_empty_context_or_beams_that_all_die_give_no_answer(qa_run, cli):
    rows = "\n".join(json.dumps({"question": "red", "context": text}) for text in ["", " \n", "x" * 20])
    result = cli("generate", "--run", qa_run, "--input=-", "--output=-", "qa.no_answer_threshold=1", stdin=rows)
    assert [row["prediction"] and row["prediction"]["text"] for row in result.rows] == [None, None, ""]
    assert [row["warnings"] for row in result.rows] == [["blank"], ["blank"], ["truncated"]]
    assert "1 answer was stopped at lengths.target" in result.err


def test_each_rule_is_scored_and_the_report_keeps_text_as_text(qa_run, cli, test_file, tmp_path):
    toy.write_jsonl(test_file, [*TEST, {"question": "<i>", "context": "<script>{{ 7 }}", "answer": "<script>"}])
    arguments, page = ["evaluate", "--run", qa_run, "--input", test_file], tmp_path / "report.html"
    without, metrics = cli(*arguments).json, cli(*arguments, "qa.whole_context_for=[red]", "--report", page).json
    assert metrics["rules"]["whole_context_for"]["f1"] == pytest.approx(metrics["f1"] - without["f1"])
    assert (metrics["rules"]["whole_context_for"]["f1"] < 0, metrics["rules"]["ascii_digits"]["on"]) == (True, False)
    assert '<mark class="gold">&lt;script&gt;</mark>{{ 7 }}' in page.read_text(encoding="utf-8")
    assert not re.search("<script|<i>", page.read_text(encoding="utf-8"))


def test_a_row_that_a_rule_answers_does_not_reach_the_model(qa_run):
    run, read = gen.load(qa_run, ["qa.whole_context_for=[red]"]), []
    rows = [{"question": question, "context": " bal ban "} for question in ("red", "blue", "red")]
    run.model.get_encoder().register_forward_hook(lambda *given: read.append(len(given[2][0])))
    assert [each["text"] for each in run.predict(rows)][::2] == ["bal ban"] * 2
    assert read == [1]


def test_a_training_spends_no_time_on_the_rows_that_a_rule_answers(t5, tmp_path):
    config = settings(t5, tmp_path, TEST)
    config["data"]["dev"] = TEST
    run = gen.train(config, ["qa.whole_context_for=[red]"])
    stored = json.loads((tmp_path / "run" / "metrics.json").read_text(encoding="utf-8"))["dev"]
    asked = run.evaluate(TEST)
    assert stored["f1"] == asked["f1"]
    assert asked["rules"].keys() - stored["rules"].keys() == {"whole_context_for"}


def test_an_ensemble_of_two_tokenizers_follows_its_weights(qa_run, bart, cli, test_file, tmp_path):
    gen.train(settings(bart, tmp_path, TEST), ["lengths.source=64", "qa.no_answer_threshold=0"])
    runs = [f"--run={qa_run}", f"--run={tmp_path / 'run'}"]

    def f1(*arguments):
        return cli("evaluate", "--input", test_file, *arguments).json["f1"]

    assert f1(*runs, "--weight=999", "--weight=1") == f1(runs[0]) > f1(*runs, "--weight=1", "--weight=999")
    assert "one --weight" in cli("evaluate", "--input", test_file, *runs, "--weight=1").error


def test_slices_that_end_inside_a_token_or_a_word_or_hold_odd_characters_are_learned(model, tmp_path):
    answers = {"ban bal...": "bal.", "in bar  bas x": "bar  bas", "red 😀 blue": "😀 blue", "pink green": "gre"}
    rows = [{"question": "red", "context": context, "answer": answer} for context, answer in answers.items()]
    overrides = [*toy.QUICK_LEARNING, "training.max_steps=80", "qa.snap_to_words=false", "lengths={source: 64}"]
    run = gen.train(settings(model, tmp_path, rows), overrides)
    assert [each["text"] for each in run.predict(rows)] == list(answers.values())


def test_all_that_is_repaired_or_left_out_is_counted(t5, tmp_path):
    given = [("bal ban", "ban", 0), ("bal ban", "an", 5), ("bal", "red", 0), ("", "", None), (FILLER, FILLER[:99], 0)]
    given += [(f"{FILLER} red", "red", None)]
    rows = [{"question": "red", "context": text, "answer": answer, "answer_start": at} for text, answer, at in given]
    gen.train(settings(t5, tmp_path, rows))
    log = (tmp_path / "run/train.log").read_text()
    causes = ["wrong answer_start", "widened", "not have the answer", "empty context", "longer than", "no answer_start"]
    assert [cause for cause in causes if not re.search(f" 1 .*{cause}", log)] == []
    assert "5 windows, 2 of them with no answer" in log
    assert "no_answer_threshold: 1" in (tmp_path / "run/config.yaml").read_text()


def test_a_stride_over_the_window_is_a_config_error(t5, tmp_path):
    with pytest.raises(gen.GenError, match="qa: stride"):
        gen.train(settings(t5, tmp_path, TEST), ["qa.stride=36"])


def test_training_goes_on_from_a_run_with_weighted_files(qa_run, test_file, tmp_path):
    config = settings(qa_run, tmp_path, TEST[:10])
    mixed = [f"data.train=[{config['data']['train']}, {test_file}]", "data.weights=[2, 0.25]"]
    assert gen.train(config, [*mixed, "training.learning_rate=1e-5"]).evaluate(TEST)["f1"] > 75
    assert "train: 35 rows" in (tmp_path / "run/train.log").read_text()
    with pytest.raises(gen.GenError, match="one for each"):
        gen.train(config, ["data.weights=[1, 2]"])
