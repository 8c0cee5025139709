from types import SimpleNamespace

from gen.metrics.bootstrap import StatisticsTable
from gen.tasks.ner.rows import EntitySpan, NerRow
from gen.tasks.ner.task import EntityF1
from gen.types import Item
from gen.workflows.compare.details import extremes
from gen.workflows.compare.results import Result

ROW = NerRow(text="Ann met Ann", entities=[[0, 3, "PER"]])
RIGHT = [EntitySpan(start=0, end=3, text="Ann", label="PER")]
ELSEWHERE = [EntitySpan(start=8, end=11, text="Ann", label="PER")]


def result(*by_seed):
    metric = EntityF1("en", 8)
    tables = [StatisticsTable(metric, "f1", [metric.statistics(ROW, prediction)]) for prediction in by_seed]
    return Result("setting", [Item(ROW)], [[prediction] for prediction in by_seed], tables, {}, {})


def gained(first, second):
    (case,) = extremes(SimpleNamespace(results=[first, second]), second)["gained"]
    return case.before, case.after


def test_a_gain_is_shown_with_a_seed_that_gained_though_most_did_not_change():
    assert gained(result([], [], []), result([], RIGHT, [])) == ("", "Ann (PER)")


def test_the_same_words_at_another_position_are_told_apart():
    assert gained(result(ELSEWHERE), result(RIGHT)) == ("Ann (PER) at 8", "Ann (PER) at 0")
