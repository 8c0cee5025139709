import json
import random
from types import SimpleNamespace

import pytest
from transformers import AlbertConfig, AlbertForMaskedLM, AutoTokenizer

import gen
from gen.config.schema import Section, key_paths
from gen.config.sources import flattened
from gen.datasets.reader import RowReader
from gen.datasets.splits import read_rows
from gen.recipe import budget
from gen.recipe.budget import Hardware
from gen.recipe.default_models import FileSample, pick_model
from gen.recipe.stats import DatasetStats
from gen.tasks.loading import bare_task, load_config
from gen.tasks.registry import task_for
from gen.training.job import describe_model
from gen.training.resolution import resolve
from gen.training.schedule import Costs, Timing, schedule
from tests import toy

ONE_CORE = Hardware("cpu", cores=1, has_bf16=False)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return toy.save_xlm_roberta(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def resolved(t5, tmp_path):
    """The resolved config for a model of a real size, on one core without bf16. No weights are needed for that."""

    def of(task, rows, *overrides, model=t5, hardware=ONE_CORE, layers=12):
        settings = {"task": task, "model": str(model), "output": str(tmp_path / "run"), "device": "cpu"}
        config = load_config(settings | {"data": {"train": toy.write_jsonl(tmp_path / "rows.jsonl", rows)}}, overrides)
        info = describe_model(config)
        info = info._replace(architecture=info.architecture._replace(width=768, layers=layers, freezable_layers=layers))
        return resolve(config, DatasetStats(read_rows(RowReader(task_for(config))).train), info, hardware)

    return of


@pytest.fixture
def chosen(resolved):
    return lambda *given, **more: {key: choice.value for key, choice in resolved(*given, **more).choices.items()}


def articles(count=1000, at=slice(0, 5)):
    rng = random.Random(0)
    sources = [rng.sample(toy.WORDS, 130) for _ in range(count)]
    return [{"source": " ".join(["Red", *words]), "target": " ".join(words[at])} for words in sources]


def test_headlines_get_neighbours_lower_case_and_the_start_of_their_articles(chosen):
    wanted = {"retrieval.k": 3, "seq2seq.lowercase_source": True, "lengths.source": 64, "training.dropout": 0}
    assert chosen("seq2seq", articles()).items() >= (wanted | {"decoding.no_repeat_ngram_size": 2}).items()


@pytest.mark.slow
def test_a_source_is_cut_only_where_time_is_short_and_its_end_is_not_needed(chosen):
    assert chosen("seq2seq", articles(at=slice(-5, None))).get("lengths.source", 256) >= 192
    assert "lengths.source" not in chosen("seq2seq", articles(), "training.minutes=6000")
    assert "lengths.source" not in chosen("seq2seq", [row | {"target": "green pink"} for row in articles()])


def test_targets_that_are_long_or_repeat_themselves_can_be_written(chosen):
    found = chosen("seq2seq", [row | {"target": "bal ban " * 80} for row in toy.rows(1000)])
    assert found["lengths.target"] > 160
    assert found.keys().isdisjoint(["decoding.no_repeat_ngram_size", "retrieval.k"])


def test_targets_that_repeat_a_phrase_may_do_so_but_not_loop(chosen, t5):
    target = "bal ban bal red bal ban bal"
    size = chosen("seq2seq", [row | {"target": target} for row in toy.rows(1000)])["decoding.no_repeat_ngram_size"]
    assert size == len(AutoTokenizer.from_pretrained(t5).tokenize("bal ban bal")) + 1


@pytest.mark.parametrize(("target", "is_grounded"), [("{}", False), ("Thank you for your question, {}", True)])
def test_grounding_is_off_only_where_it_would_remove_the_whole_target(resolved, target, is_grounded):
    names = [f"{word.title()}ovia" for word in toy.WORDS[:30]]
    rows = [
        {"source": row["source"], "target": target.format(name)} for row, name in zip(toy.rows(30), names, strict=True)
    ]
    assert resolved("seq2seq", rows).config.seq2seq.grounded == is_grounded


def test_what_the_user_sets_wins_also_where_it_is_the_default(chosen):
    given = {"retrieval.k": 0, "lengths.source": 256, "seq2seq.lowercase_source": "false", "training.freeze_layers": 0}
    assert chosen("seq2seq", articles(), *(f"{key}={value}" for key, value in given.items())).keys().isdisjoint(given)


@pytest.mark.slow
def test_a_short_training_of_a_small_writer_gets_more_steps_and_prepares_fewer_rows(chosen):
    rows = toy.rows(4100)
    savings = {"training.batch_size": 8, "training.freeze_layers": 2, "training.max_rows": 4000}
    assert chosen("seq2seq", rows, "training.minutes=0.2", layers=6).items() >= savings.items()
    assert chosen("seq2seq", rows[:200], "training.minutes=600", layers=6).keys().isdisjoint(savings)


@pytest.mark.parametrize(("rows_with_it", "is_frozen"), [(1, True), (20, False)])
def test_embeddings_are_trained_if_targets_often_have_an_added_character(chosen, rows_with_it, is_frozen):
    rows = toy.rows(200)
    rows[:rows_with_it] = [row | {"target": "bal §"} for row in rows[:rows_with_it]]
    found = chosen("seq2seq", rows, "training.minutes=0.1")
    assert "§" in found["tokenizer.added_characters"]
    assert ("training.freeze_layers" in found) == is_frozen


@pytest.mark.parametrize(
    ("settings", "kept", "frozen"),
    [([], 4, 3), (["training.freeze_layers=6"], 7, None), (["training.minutes=600"], None, None)],
)
def test_an_encoder_that_learns_to_write_in_little_time_keeps_few_layers(chosen, encoder, settings, kept, frozen):
    found = chosen("seq2seq", toy.rows(200), "training.minutes=0.05", *settings, model=encoder)
    assert (found.get("training.keep_layers"), found.get("training.freeze_layers")) == (kept, frozen)


@pytest.mark.slow
def test_less_time_freezes_more_layers_and_a_fixed_length_none(chosen, encoder):
    times = ["training.minutes=0.2", "training.minutes=5", "training.minutes=9000", "training.epochs=3"]
    frozen = [
        chosen("ner", toy.entity_rows(2000), time, "training.head=false", model=encoder).get(
            "training.freeze_layers", 0
        )
        for time in times
    ]
    assert frozen[0] == 8 > frozen[1] > frozen[2] == frozen[3] == 0


@pytest.mark.parametrize(
    ("task", "rows", "time", "kept", "frozen"),
    [("ner", 2000, 0.2, 7, 4), ("ner", 2000, 9000, 10, 4), ("ner", 50, 9000, 7, 4), ("classify", 50, 0.2, None, 9)],
)
def test_a_head_gets_fewer_layers_with_little_time_or_few_rows(chosen, encoder, task, rows, time, kept, frozen):
    made = toy.entity_rows(rows) if task == "ner" else toy.labelled_rows(rows)
    found = chosen(task, made, f"training.minutes={time}", model=encoder)
    assert (found.get("training.keep_layers"), found["training.freeze_layers"]) == (kept, frozen)


@pytest.mark.parametrize(("rows", "model"), [(770, "mpnet"), (9000, "MiniLM")])
def test_a_small_file_gets_the_larger_sentence_encoder_in_the_same_time(rows, model):
    sample = FileSample("en", rows, tokens_per_row=15, labels=77)
    assert model in pick_model(bare_task("classify").default_models(sample), sample, 2, Hardware("cpu"))[0]


@pytest.mark.slow
def test_more_rows_freeze_no_more_layers_in_the_same_time(chosen, encoder):
    few, many = (chosen("ner", toy.entity_rows(rows), "training.minutes=20", model=encoder) for rows in (8000, 40_000))
    assert few["training.freeze_layers"] == many["training.freeze_layers"] == 4


@pytest.mark.slow
def test_int8_is_tried_unless_time_is_short_and_bf16_is_nearly_as_fast(chosen, encoder):
    def is_tried(task, rows, minutes, **model):
        return "decoding.allow_int8" not in chosen(task, rows, f"training.minutes={minutes}", **model)

    assert is_tried("ner", toy.entity_rows(2000), 0.1, model=encoder)
    bf16 = ONE_CORE._replace(has_bf16=True)
    assert not is_tried("ner", toy.entity_rows(2000), 0.1, model=encoder, hardware=bf16)
    assert is_tried("ner", toy.entity_rows(2000), 600, model=encoder, hardware=bf16)
    assert is_tried("seq2seq", toy.rows(2000), 0.1, hardware=bf16)


def test_a_few_rows_for_each_label_are_not_held_out(chosen):
    rows = [{"text": f"{word} {other}", "label": word} for word in toy.WORDS[:12] for other in toy.WORDS[:10]]
    assert chosen("classify", rows)["data.hold_out"] == 0
    assert "data.hold_out" not in chosen("classify", toy.labelled_rows(120))


def test_a_question_whose_answer_is_the_context_needs_no_model(chosen):
    rows = [row | {"answer": row["context"]} if row["question"] == "red" else row for row in toy.question_rows(300)]
    assert chosen("qa", rows)["qa.whole_context_for"] == ["red"]


def test_names_in_another_script_get_hints_and_no_dev_gives_the_usual_band(chosen, encoder):
    found = chosen("match", toy.japanese_rows(), model=encoder)
    assert (found["match.hints"], found["match.question"], found["match.band_low"]) == (
        ["abbreviation", "sound"],
        "",
        0.05,
    )
    assert "match.hints" not in chosen("match", toy.pair_rows(100))


def test_easy_pairs_are_left_out_only_for_a_cascade_that_has_no_time_for_them(chosen):
    rows, short = toy.pair_rows(2000), "training.minutes=0.5"
    assert chosen("match", rows, short)["match.easy_share"] == 0.1
    assert "match.easy_share" not in chosen("match", rows, short, "match.cascade=false")
    assert "match.easy_share" not in chosen("match", rows, "training.minutes=600")


@pytest.mark.parametrize(("count", "repeats", "stops_early"), [(1000, 1, True), (100, 1, None), (1000, 20, None)])
def test_a_beam_search_stops_early_only_for_many_short_targets(chosen, count, repeats, stops_early):
    rows = [row | {"target": " ".join([row["target"]] * repeats)} for row in toy.rows(count)]
    assert chosen("seq2seq", rows).get("decoding.early_stopping") == stops_early


def scheduled(examples, seconds, *overrides):
    config = load_config({"task": "seq2seq", "model": "", "output": "", "data": {"train": ""}}, overrides)
    timing = Timing(config, examples, True, Costs(1, 5, 10, 50, 1, 1e9), seconds)
    return SimpleNamespace(**{key.removeprefix("training."): (value, why) for key, value, why, _ in schedule(timing)})


def test_few_rows_get_steps_enough_and_many_get_those_that_fit():
    assert scheduled(30, 1800).max_steps[0] == 80
    steps, why = (many := scheduled(100_000, 1800)).max_steps
    assert (steps, "training.minutes" in why, many.eval_steps[0]) == (1740, True, 0)
    assert scheduled(60, 600, "training.minutes=10").max_steps[0] == 540 - 16 * 5  # evaluations take 15% of the time
    assert scheduled(30, 600, "training.minutes=10").max_steps[0] == 400
    assert scheduled(32, 600, "training.minutes=10", "training.epochs=2").max_steps[0] == 4


@pytest.mark.parametrize(
    ("language", "minutes", "device", "model"),
    [
        ("en", 30, "cpu", "t5-small"),
        ("en", 30, "cuda", "flan-t5-base"),
        ("ja", 1, "cpu", "MiniLM"),
        ("ja", 10, "cpu", "xlm"),
        ("ja", 60, "cpu", "xlm"),
    ],
)
def test_init_picks_a_model_for_the_time_and_the_device(language, minutes, device, model):
    sample = FileSample(language, rows=1000, tokens_per_row=200)
    assert model in pick_model(bare_task("seq2seq").default_models(sample), sample, minutes, Hardware(device))[0]


@pytest.mark.parametrize(("rows", "model"), [(30, "bart-base"), (1500, "roberta-base")])
def test_init_gives_entities_a_new_decoder_only_with_rows_to_teach_it(cli, tmp_path, rows, model):
    (path := tmp_path / "train.conll").write_text("Anna B-PER\nsings O\n\n" * rows)
    assert cli("init", path, "--output", tmp_path / "ner.yaml").status == 0
    assert load_config(tmp_path / "ner.yaml").model.endswith(model)


@pytest.mark.slow
def test_check_and_the_log_show_the_choices_and_the_run_keeps_them(cli, config, tmp_path, monkeypatch):
    config |= {"training": {"bf16": False}, "data": config["data"] | {"hold_out": 0.2}}
    (path := tmp_path / "config.yaml").write_text(json.dumps(config))
    report, result = cli("check", "--config", path).json, cli("train", "--config", path)
    assert report["estimate"]["minutes"] > 0 < report["estimate"]["memory_gb"]
    assert "Estimate: " in result.err
    stored = dict(flattened(load_config(tmp_path / "run/config.yaml").model_dump(mode="json")))
    for key in ("training.max_steps", "training.learning_rate"):
        choice = report["choices"][key]
        assert f"Chose {key}={choice['value']}. {choice['why']}" in result.err
        assert stored[key] == choice["value"]
    monkeypatch.setattr(budget, "_MOST_EPOCHS", 1)  # as another release or machine would choose otherwise
    assert "already holds this run, finished" in cli("train", "--config", path).err
    assert "other settings (training.max_steps)" in cli("train", "--config", path, "training.max_steps=3").error


@pytest.mark.slow
def test_measuring_changes_no_weight(config, tmp_path, monkeypatch):
    weights = []
    for few_steps in (0, 1000):
        monkeypatch.setattr("gen.training.plan._FEW_STEPS", few_steps)
        gen.train(config, [f"output={tmp_path / str(few_steps)}"])
        weights.append((tmp_path / str(few_steps) / "model.safetensors").read_bytes())
    assert weights[0] == weights[1]


ROWS = {
    "seq2seq": toy.rows(40),
    "classify": toy.labelled_rows(40),
    "ner": toy.entity_rows(40),
    "qa": toy.question_rows(40),
    "match": toy.pair_rows(80),
}


@pytest.mark.slow
@pytest.mark.parametrize("task", ROWS)
def test_check_gives_a_reason_for_every_value_in_which_the_run_differs_from_the_config(t5, tmp_path, task):
    config = toy.settings(t5, tmp_path, ROWS[task]) | {"task": task, "lengths": {}}
    choices = gen.check(config)["choices"]
    gen.train(config)
    given = load_config(config)
    stored = load_config(tmp_path / "run/config.yaml")
    keys = [key for key in key_paths(type(given)) if not isinstance(given.value(key), Section)]
    changed = {key for key in keys if given.value(key) != stored.value(key)}
    assert any(key.startswith(f"{task}.") for key in changed)
    assert changed <= choices.keys()
    assert all(choice["why"][0].isupper() or choice["why"][0].isdigit() for choice in choices.values())
    assert json.loads((tmp_path / "run/run.json").read_bytes())["reasons"].keys() == choices.keys()


def test_resolving_twice_gives_the_same_and_says_nothing(resolved, capsys):
    first, second = (resolved("ner", ROWS["ner"], "ner.labels={TYPO: thing}") for _ in range(2))
    assert first == second
    assert "TYPO" in first.cautions[0].message
    assert (first.given.ner.labels, capsys.readouterr().err) == ({"TYPO": "thing"}, "")


def test_a_changed_config_is_validated():
    config = bare_task("seq2seq").config
    with pytest.raises(gen.GenError, match=r"retrieval\.k: Input should be greater"):
        config.updated({"retrieval.k": -1})
    assert not config.updated({"training.dropout": 0}).has_set("training.epochs")


@pytest.mark.slow
@pytest.mark.parametrize(
    "override",
    ["retrieval.rerank=true", "retrieval.backend=opensearch", "retrieval.separator=;", "retrieval={exact: true}"],
)
def test_a_retrieval_override_leaves_k_to_the_recipe(resolved, override):
    assert resolved("seq2seq", toy.rows(1000), override).config.retrieval.k == 3
    few = resolved("seq2seq", toy.rows(50), override)
    assert few.config.retrieval.k == 0
    assert "retrieval.k=3" in few.cautions[0].message


@pytest.mark.parametrize("task", ["ner", "qa"])
def test_a_task_that_does_not_retrieve_refuses_k(resolved, run_of, task):
    with pytest.raises(gen.GenError, match=f"the task {task} does not use retrieval"):
        resolved(task, ROWS[task], "retrieval.k=3")
    with pytest.raises(gen.GenError, match=f"the task {task} does not use retrieval"):
        gen.load(run_of(task)[0], ["retrieval.k=3"])


@pytest.mark.parametrize("task", ROWS)
def test_the_language_is_detected_unless_it_is_given(resolved, encoder, task):
    assert resolved(task, toy.japanese_rows(), model=encoder).config.language == "ja"
    assert resolved(task, toy.japanese_rows(), "language=en", model=encoder).config.language == "en"
    assert resolved(task, ROWS[task], model=encoder).config.language == "en"


def test_the_language_of_a_translation_is_detected_too(resolved, encoder):
    rows = [{"source": row["source"], "target": "heavy rain"} for row in toy.japanese_rows()]
    config = resolved("seq2seq", rows, model=encoder).config
    assert (config.language, config.written_language) == ("ja", "en")


def test_a_file_of_predictions_is_scored_in_its_language(cli):
    row = json.dumps({"target": "東京で大雨が降った", "prediction": "東京で大雪が降った"})
    detected, japanese, english = (
        cli("evaluate", "--task=seq2seq", "--predictions=-", *language, stdin=row).json["rouge1"]
        for language in ([], ["--language=ja"], ["--language=en"])
    )
    assert detected == japanese != english


@pytest.mark.slow
def test_albert_trains_in_a_time_that_would_freeze_layers(tmp_path, monkeypatch):
    (folder := tmp_path / "albert").mkdir()
    vocabulary = len(AutoTokenizer.from_pretrained(toy.save_bert(folder)))
    sizes = {"embedding_size": 16, "hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 32}
    AlbertForMaskedLM(AlbertConfig(vocab_size=vocabulary, num_hidden_layers=12, **sizes)).save_pretrained(folder)
    monkeypatch.setattr("gen.recipe.context.NARROWEST_WORTH_IT", 1)
    config = toy.settings(folder, tmp_path, toy.labelled_rows(40)) | {"task": "classify"}
    run = gen.train(config, ["training.max_steps=null", "training.minutes=0.0001"])
    assert run.predict("bal")["label"] in ("red", "dark_blue", "green")
    assert load_config(tmp_path / "run/config.yaml").training.freeze_layers == 0
