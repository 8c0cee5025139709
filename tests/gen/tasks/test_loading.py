from pathlib import Path

import pytest

import gen
from gen import GenError
from gen.config.sources import as_yaml, changed_keys
from gen.tasks.loading import load_config

REQUIRED = "task: seq2seq\nmodel: m\noutput: o\ndata: {train: t.jsonl}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "c.yaml", overrides)

    return load


def test_four_keys_are_enough_and_retrieval_is_off_without_its_section(load):
    assert load(REQUIRED).data.train == [Path("t.jsonl")]
    assert load(REQUIRED).retrieval.k == 0
    assert load(REQUIRED + "retrieval: {backend: embedded}").retrieval.k == 3


def test_values_mean_what_they_say(load):
    config = load(REQUIRED + "language: no\ntraining: {learning_rate: 3e-4}")
    assert (config.language, config.training.learning_rate) == ("no", 0.0003)


def test_a_file_from_windows_reads_like_a_clean_one(load):
    text = REQUIRED + "seq2seq: {prefix: 要約}\n"
    assert load("\ufeff" + text.replace("\n", "\r\n")) == load(text)


def test_overrides(load):
    config = load(
        REQUIRED + "training: {max_steps: 5, epochs: 2}",
        "training.learning_rate=3e-4",
        "training.max_steps=null",
        "language=no",
        "output=007",
        "data.train=[a, b]",
        "retrieval.separator= # ",
        "decoding.do_sample=true",
    )
    assert (config.training.learning_rate, config.training.max_steps, config.training.epochs) == (0.0003, None, 2)
    assert (config.language, config.output, config.data.train) == ("no", Path("007"), [Path("a"), Path("b")])
    assert (config.retrieval.separator, config.decoding.do_sample) == (" # ", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REQUIRED + "retreival: {k: 3}", "retreival: unknown key; did you mean retrieval?"),
        (REQUIRED + "training: {epoch: 1}", "training.epoch: unknown key; did you mean training.epochs?"),
        (REQUIRED + "num_beams: 5", "did you mean decoding.num_beams?"),
        (REQUIRED + "retrieval: 3", "retrieval: expected a section"),
        (REQUIRED + "language: jp", "the language is ja"),
        (REQUIRED + "language: ja\nseq2seq: {stem_rouge: true}", "stems only English; turn it off for ja"),
        (REQUIRED + "training: {metric_for_best_model: rougel}", "did you mean rougeL?"),
        (REQUIRED + "model: again", "line 5: not valid YAML"),
        (REQUIRED + "lengths:\n\tsource: 3", "line 6: not valid YAML"),
        (REQUIRED + "seed:\u3000 1\nlanguage: ja", "must be plain spaces"),
        (REQUIRED + "seed: !!python/name:os.getcwd", "line 5: not valid YAML"),
        (REQUIRED.replace("seq2seq", "seq2sec"), "did you mean seq2seq?"),
        (REQUIRED.replace("}", ", fields: {article: source}}"), "the task's name goes on the left"),
        ("", "expected lines of `key: value`"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(GenError) as error:
        load(text)
    assert message in str(error.value)


def test_every_error_is_reported_at_once(load):
    with pytest.raises(GenError) as error:
        load("task: seq2seq\nseeds: 1\nretrieval: {k: -1}\ntraining: {batch_size: many}")
    keys = {line.strip().partition(":")[0] for line in str(error.value).splitlines()[1:]}
    assert keys == {"model", "output", "data.train", "seeds", "retrieval.k", "training.batch_size"}


@pytest.mark.parametrize("override", ["retrieval.k", "=3", "retrieval..k=3"])
def test_a_malformed_override_is_refused(load, override):
    with pytest.raises(GenError, match=r"key\.path=value"):
        load(REQUIRED, override)


def test_a_saved_config_reads_back_the_same(load, tmp_path):
    config = load(REQUIRED, "language=no", "seq2seq.prefix=要約: ", "decoding.sequence_bias=[[[5], -1.5]]")
    (tmp_path / "saved.yaml").write_text(as_yaml(config.model_dump(mode="json")), encoding="utf-8")
    assert load_config(tmp_path / "saved.yaml") == config


@pytest.mark.parametrize("path", [*Path("configs").glob("*.yaml"), *Path("examples").glob("*.yaml")], ids=str)
def test_a_shipped_config_is_valid_and_opens_with_its_command(path):
    load_config(path)
    assert f"gen train --config {path}" in path.read_text(encoding="utf-8").splitlines()[0]


@pytest.mark.parametrize(
    ("given", "override", "changed"),
    [
        ("", "retrieval.separator=;", ["retrieval.separator"]),
        ("", "retrieval={rerank: true}", ["retrieval.rerank"]),
        ("", "retrieval.k=null", []),
        ("", "training.lora.lora_alpha=8", ["training.lora.lora_alpha"]),
        ("retrieval: {rerank: true}", "retrieval.separator=;", ["retrieval.separator"]),
        ("training: {epochs: 7}", "training={batch_size: 2}", ["training.batch_size"]),
        ("ner: {labels: {PER: human, LOC: site}}", "ner.labels={LOC: place}", ["ner.labels.LOC"]),
    ],
)
def test_an_override_changes_the_key_that_it_names_and_no_other(load, given, override, changed):
    text = REQUIRED.replace("seq2seq", "ner") + given
    assert list(changed_keys(load(text), load(text, override))) == changed


@pytest.mark.parametrize("override", ["decoding.num_beam=2", "decodeing.num_beams=2", "decoding.num_beams=none"])
def test_a_faulty_override_is_not_blamed_on_the_file(load, run_folder, override):
    with pytest.raises(GenError, match=r"^an override needs mending:\n  decod") as error:
        gen.load(run_folder, [override])
    assert "config.yaml" not in str(error.value)
    with pytest.raises(GenError, match=r"c\.yaml needs mending:\n  seeds: .*\nan override needs mending:\n  decod"):
        load(REQUIRED + "seeds: 1", override)
