import pytest
import torch
from safetensors.torch import load_file

import gen
from gen.training.trainer import Progress
from tests import toy

pytestmark = pytest.mark.slow


def settings(model, folder, rows):
    return toy.settings(model, folder, rows) | {"task": "ner", "decoding": {}, "lengths": {}}


def spans(entities):
    return [{key: entity[key] for key in ("start", "end", "label")} for entity in entities]


@pytest.fixture(scope="module")
def ner_run(t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ner")
    gen.train(settings(t5, folder, toy.entity_rows(600)), [*toy.QUICK_LEARNING, "training.max_steps=400"])
    return folder / "run"


def test_generate_and_evaluate(ner_run, cli, tmp_path):
    test, found = toy.write_jsonl(tmp_path / "test.jsonl", toy.entity_rows(40, seed=1)), tmp_path / "found.jsonl"
    assert cli("generate", "--run", ner_run, "--input", test, "--output", found).status == 0
    rows = toy.read_jsonl(found)
    for row in rows:
        assert all(each["text"] == row["text"][each["start"] : each["end"]] for each in row["prediction"])
        assert all(list(each) == ["start", "end", "text", "label", "score"] for each in row["prediction"])
    assert list(map(spans, gen.load(ner_run).predict(rows))) == [spans(row["prediction"]) for row in rows]

    metrics = cli("evaluate", "--run", ner_run, "--input", test).json
    assert metrics["f1"] > 90
    assert list(metrics["by_label"]) == ["LOC", "PER"]
    assert cli("evaluate", "--task", "ner", "--predictions", found).json == metrics
    assert cli("evaluate", "--run", ner_run, "--run", ner_run, "--input", test).json == metrics


@pytest.mark.parametrize("override", ["ner.prune=0", "ner.proposer=false"])
def test_the_decoder_finds_the_same_entities_when_it_scores_more_spans(ner_run, override):
    rows = toy.entity_rows(20, seed=1)
    found, plain = (list(map(spans, gen.load(ner_run, given).predict(rows))) for given in ([], [override]))
    assert found == plain != [[]] * 20


def test_the_decoder_makes_one_pass_and_none_for_spans_that_the_proposer_is_sure_of(ner_run):
    def passes(*overrides):
        run = gen.load(ner_run, overrides)
        calls = []
        with run.model.get_decoder().register_forward_hook(lambda *_: calls.append(1)):
            assert all(run.predict([f"{toy.FILLERS[0]} {place} {toy.FILLERS[1]}" for place in toy.PLACES[:2]]))
        return len(calls)

    assert [passes(), passes("ner.prune=0")] == [0, 1]
    assert passes("ner.proposer=false") > 1


def test_the_proposer_is_trained_and_kept_with_lora_and_dropped_for_another_task(ner_run, tmp_path):
    gen.train(settings(ner_run, tmp_path, toy.entity_rows(20)), ["training.lora.r=2"])
    gen.train(toy.settings(ner_run, tmp_path), [f"output={tmp_path / 'text'}"])
    folders = (ner_run, tmp_path / "run", tmp_path / "text")
    before, adapted, other = (load_file(folder / "model.safetensors") for folder in folders)
    assert 0 < (adapted["span_proposer.vectors"] - before["span_proposer.vectors"]).abs().max() < 0.05
    assert adapted["span_proposer.deviation"].equal(before["span_proposer.deviation"])
    assert "span_proposer" not in str(list(other)) + (tmp_path / "text/config.json").read_text()


def test_conll_from_stdin(ner_run, cli):
    stdin = f"{toy.FILLERS[0]} O\n{toy.PLACES[0]} B-LOC\n{toy.FILLERS[1]} O\n"
    assert cli("evaluate", "--run", ner_run, "--input", "-", "data.format=conll", stdin=stdin).json["f1"] == 100


def test_a_run_goes_on_with_other_labels(ner_run, tmp_path):
    labels = ("Dish", "Opening_Hours")
    config = settings(ner_run, tmp_path, toy.entity_rows(60, labels=labels))
    run = gen.train(config, [*toy.QUICK_LEARNING, "training.max_steps=150"])
    metrics = run.evaluate(toy.entity_rows(40, seed=1, labels=labels))
    assert (tuple(metrics["by_label"]), metrics["f1"] > 80) == (labels, True)
    assert "Opening_Hours: opening hours" in (tmp_path / "run/config.yaml").read_text()


def test_entities_out_of_reach_are_reported_and_count_as_missed(model, tmp_path):
    rows = [{"text": "bal ban bar bas", "entities": [[1, 3, "PER"], [4, 15, "LOC"]]}]
    metrics = gen.train(settings(model, tmp_path, rows), ["ner.max_words=2"]).evaluate(rows)
    assert "1 entity starts or ends inside a word, and 1 is longer" in (tmp_path / "run/train.log").read_text()
    assert (metrics["gold"], metrics["recall"]) == (2, 0)
    assert metrics["unreachable"] == {"off_word_boundary": 1, "over_max_words": 1}


@pytest.mark.parametrize("loss", ["choices", "paper"])
def test_an_interrupted_run_resumes_to_the_same_weights(model, tmp_path, monkeypatch, loss):
    def stop(self, args, state, control, **_):
        if state.global_step == 5:
            raise KeyboardInterrupt

    config = settings(model, tmp_path, toy.entity_rows(50))
    overrides = ["training.max_steps=9", "training.save_steps=2", "data.hold_out=0.1", f"ner.loss={loss}"]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "on_step_end", stop)
        gen.train(config, overrides)
    gen.train(config, overrides)
    gen.train(config, [*overrides, f"output={tmp_path / 'unbroken'}"])
    resumed, unbroken = (load_file(tmp_path / name / "model.safetensors") for name in ("run", "unbroken"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_frozen_embeddings_stay_as_they_were(bart, tmp_path):
    gen.train(settings(bart, tmp_path, toy.entity_rows(20)), ["training.freeze_embeddings=true"])
    before, after = (load_file(folder / "model.safetensors") for folder in (bart, tmp_path / "run"))
    unchanged = {name for name in before if before[name].equal(after[name])}
    assert "model.shared.weight" in unchanged
    assert "model.encoder.layers.0.fc1.weight" not in unchanged


@pytest.mark.parametrize(
    ("rows", "overrides", "message"),
    [
        ([{"text": "bal", "entities": []}], [], "no entities to learn from"),
        ([{"text": "bal ban", "entities": [[0, 3, "PER"], [4, 7, "person"]]}], [], "have the same word"),
        ([{"text": "東京で大雨", "entities": [[0, 2, "LOC"]]}], ["language=en"], "cannot read this data"),
        ([{"text": "東京で大雨", "entities": [[0, 2, "LOC"]]}], [], "cannot write this data"),
        (toy.entity_rows(5), ["ner.proposer=true", "ner.loss=paper"], "ner.proposer needs"),
        (toy.entity_rows(5), ["ner.serch=fast"], "did you mean ner.search"),
        (toy.entity_rows(5), ["ner.templates={entity: a, none: b}"], "write {span} once"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_anything_is_written(t5, tmp_path, rows, overrides, message):
    with pytest.raises(gen.GenError, match=message):
        gen.train(settings(t5, tmp_path, rows), overrides)
    assert not (tmp_path / "run").exists()


def test_one_label_word_can_be_changed_on_a_finished_run(ner_run):
    found = gen.load(ner_run, ["ner.labels={LOC: location}"]).predict(toy.entity_rows(20, seed=1))
    assert {entity["label"] for entities in found for entity in entities} == {"PER", "LOC"}


def test_long_and_nested_entities_in_the_data_widen_the_limits_that_were_left_out(t5, tmp_path):
    text = " ".join(toy.WORDS[:15])
    gen.train(settings(t5, tmp_path, [{"text": text, "entities": [[0, len(text), "ORG"], [0, 3, "PER"]]}]))
    assert all(line in (tmp_path / "run/config.yaml").read_text() for line in ("max_words: 15", "nested: true"))
