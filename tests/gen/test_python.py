import json
import pickle
import re
from typing import get_type_hints

import pandas as pd
import pytest

import gen
from tests import toy
from tests.release.test_3701067 import nearly


@pytest.mark.parametrize(("task", "field"), [("seq2seq", "source"), ("classify", "text"), ("ner", "text")])
def test_a_string_is_a_row_where_the_task_has_one_input(run_of, task, field):
    run, texts = gen.load(run_of(task)[0]), [row["text"] for row in toy.entity_rows(3)]
    wanted = run.predict([{field: text} for text in texts])
    assert run.predict(texts) == run.predict(pd.Series(texts)) == wanted
    assert run.predict(texts[0]) == nearly(wanted[0])


def test_a_string_is_refused_where_it_has_two(run_of):
    with pytest.raises(gen.GenError, match="a row has named fields"):
        gen.load(run_of("qa")[0]).predict("bal")


@pytest.mark.parametrize(("task", "key"), [("seq2seq", None), ("classify", "label"), ("qa", "text")])
def test_scores_alternatives_and_explanations_come_on_request(run_of, task, key):
    run, rows = gen.load(run_of(task)[0]), run_of(task)[1]
    before, found = run.predict(rows), run.predict(rows, scores=True, alternatives=3, explain=True)
    for each in found:
        assert each["alternatives"][0] == {
            "text": each["prediction"][key] if key else each["prediction"],
            "score": each["score"],
        }
        assert each["model_input"] and len(each["alternatives"]) <= 3
    assert any(each["alternatives"][1:] for each in found)
    assert run.predict(rows) == before == [each["prediction"] for each in run.predict(rows, explain=True)]


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("classify", "LabelPrediction"),
        ("ner", "EntityPrediction"),
        ("qa", "AnswerPrediction"),
        ("match", "PairPrediction"),
    ],
)
def test_the_types_have_the_keys_of_the_predictions(run_of, task, kind):
    found = next(filter(None, gen.load(run_of(task)[0]).predict(run_of(task)[1])))
    assert (found[0] if task == "ner" else found).keys() == get_type_hints(getattr(gen, kind)).keys() - {"alternatives"}


def test_entities_draw_themselves_and_are_plain_values(run_of):
    found = gen.load(run_of("ner")[0]).predict(run_of("ner")[1])
    assert found._repr_html_().count("<mark") == sum(map(len, found)) > 0
    assert json.loads(json.dumps(found)) == found == pickle.loads(pickle.dumps(found))
    spans = [{"start": 0, "end": 6, "label": "<i>"}, {"start": 3, "end": 6, "label": "B"}]
    html = gen.Entities(spans, "<a>Ann & co")._repr_html_()
    assert re.sub("<[^>]*>", "", html) == "&lt;a&gt;Ann&lt;i&gt;B &amp; co"
    assert len(set(re.findall(r"oklch\(.*?\)", html))) == 2


def test_an_ensemble_loads(run_of, match_run):
    (first, rows), weights = run_of("match"), [3, 1]
    one, other = ([each["score"] for each in gen.load(run).predict(rows)] for run in (first, match_run))
    found = gen.load([first, match_run], weights=weights).predict(rows)
    assert [each["score"] for each in found] == pytest.approx(
        [(3 * a + b) / 4 for a, b in zip(one, other, strict=True)]
    )


@pytest.mark.slow
def test_check_compare_and_folds_take_dataframes(config):
    config["data"] = {"train": pd.DataFrame(toy.rows(20)), "test": pd.DataFrame(toy.rows(5, seed=1))}
    assert gen.check(config)["test"]["rows"] == 5
    compared = gen.compare(config, {"retrieval.k": [0, 1]}, seeds=1)
    table = pd.DataFrame(compared)
    assert list(table["setting"]) == ["retrieval.k=0", "retrieval.k=1"]
    assert table["difference"][1] == pytest.approx(table["rouge1"][1] - table["rouge1"][0])
    assert f"| {table['rouge1'][0]:.2f} " in str(compared)
    assert len(gen.train(config, folds=2).predict(["bal ban"])) == 1


def test_dedupe_gives_a_dataframe_back_with_its_index_and_types(cli, tmp_path):
    rows, _ = toy.people(60)
    frame = pd.DataFrame(rows, index=[7] * 60).assign(id=range(100, 160), cluster="mine")
    found = gen.dedupe(frame)
    written = cli("dedupe", "--input", toy.write_jsonl(tmp_path / "rows.jsonl", rows), "--output=-").rows
    assert list(found["cluster"]) == [row["cluster"] for row in written]
    assert gen.dedupe(rows) == gen.dedupe(tmp_path / "rows.jsonl") == written
    pd.testing.assert_frame_equal(found.iloc[:, :6], frame.rename(columns={"cluster": "input_cluster"}))
    linked = gen.dedupe(frame[:2].assign(name=[rows[0]["name"], ""]), against=frame, fields="name")
    assert list(map(str, linked["link"])) == ["100", "<NA>"]
    labels = pd.DataFrame({"left": ["Acme"], "right": ["Zeta"], "label": [1]})
    assert [row["cluster"] for row in gen.dedupe(["Acme", "Orbit", "Zeta"], labels=labels)] == [0, 1, 0]
