import pytest

from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits, read_rows
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy


def split(tmp_path, rows, *overrides):
    config = load_config(toy.settings("m", tmp_path, toy.rows(rows)), ["data.hold_out=null", *overrides])
    reader = RowReader(task_for(config))
    splits = Splits(reader, read_rows(reader))
    scored = splits.scored_items()
    return list(splits.training_items()), scored.get("dev", []), scored.get("test", [])


def test_the_held_out_rows_are_the_same_for_every_seed(tmp_path):
    train, dev, _ = split(tmp_path, 100)
    assert (len(train), len(dev)) == (90, 10)
    assert not {item.row.source for item in train} & {item.row.source for item in dev}
    assert split(tmp_path, 100, "seed=1")[1] == dev


def test_k_does_not_change_which_rows_are_trained_on(tmp_path):
    plain, helped = (split(tmp_path, 100, f"retrieval.k={k}")[0] for k in (0, 3))
    assert [item.row for item in plain] == [item.row for item in helped]


def test_no_row_retrieves_itself_or_a_held_out_row(tmp_path):
    train, dev, _ = split(tmp_path, 100, "retrieval.k=5")
    sources, held_out = [row["source"] for row in toy.rows(100)], {item.row.source for item in dev}
    for item in train + dev:
        assert len(item.neighbours) == 5
        assert not {sources[neighbour.row] for neighbour in item.neighbours} & {item.row.source, *held_out}


@pytest.mark.parametrize("rows", [1, 20])
def test_too_few_rows_are_all_trained_on_with_a_warning(tmp_path, capsys, rows):
    train, dev, _ = split(tmp_path, rows)
    assert (len(train), dev) == (rows, [])
    assert "too few distinct rows for a hold-out" in capsys.readouterr().err


def test_nothing_is_held_out_beside_a_dev_file(tmp_path):
    dev_file = toy.write_jsonl(tmp_path / "dev.jsonl", toy.rows(3, seed=1))
    assert [len(part) for part in split(tmp_path, 100, f"data.dev={dev_file}")] == [100, 3, 0]
