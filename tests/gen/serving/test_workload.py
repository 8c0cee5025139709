import pytest

from gen.inference.chosen_runs import ChosenRuns
from gen.serving.workload import count_tokens, worker_count


def test_tokens_are_counted_for_short_texts_and_estimated_for_long_ones(run_of):
    run, given = run_of("qa")
    predictor = ChosenRuns([run], [], []).load()
    contexts = ["", given[0]["context"], " ".join([given[0]["context"]] * 1000), "1,2." * 5000]
    rows = [predictor.task.row_type(question="red", context=context) for context in contexts]
    exact = [sum(map(len, predictor.tokenizer(["red", text], add_special_tokens=False).input_ids)) for text in contexts]
    counted = count_tokens(predictor, rows)
    assert counted[:2] == exact[:2]
    assert counted[2:] == pytest.approx(exact[2:], rel=0.1)


def test_a_source_counts_only_as_far_as_it_is_read(run_folder):
    predictor = ChosenRuns([run_folder], [], []).load()
    rows = [predictor.task.row_type(source="bal " * 10_000)]
    assert count_tokens(predictor, rows) == [predictor.task.config.lengths.source]


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "workers"), [("transformers", 1), ("ctranslate2", 3)])
def test_batches_run_side_by_side_except_on_torch(run_folder, monkeypatch, engine, workers):
    monkeypatch.setattr("gen.serving.workload.usable_cores", lambda: 3)
    assert worker_count(ChosenRuns([run_folder], [], [f"decoding.engine={engine}"]).load()) == workers
