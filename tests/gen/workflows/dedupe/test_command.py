import json

import pytest

from tests import toy

NAMES = [toy.PEOPLE[0], toy.PLACES[0], "", toy.PEOPLE[1], toy.PLACES[0], toy.PEOPLE[2], toy.PLACES[1], ""]


@pytest.fixture
def dedupe(cli, match_run, tmp_path):
    (tmp_path / "names.csv").write_text("id,name\n" + "".join(f"{row},{name}\n" for row, name in enumerate(NAMES)))
    return lambda *more, run=match_run: cli(
        "dedupe", "--run", run, "--input", tmp_path / "names.csv", "--output=-", *more
    )


def test_matching_and_equal_rows_share_a_cluster_and_empty_ones_do_not(dedupe):
    result = dedupe()
    assert [row["cluster"] for row in result.rows] == [0, 1, 2, 0, 1, 0, 3, 4]
    assert [row["name"] for row in result.rows] == NAMES
    assert "2 rows have nothing to compare" in result.err
    assert dedupe("--field=name").rows == result.rows


def test_each_row_gets_its_best_link(dedupe, tmp_path):
    other = toy.write_jsonl(tmp_path / "other.jsonl", [{"name": name} for name in ["", toy.PLACES[1], toy.PEOPLE[3]]])
    links = [row["link"] for row in dedupe("--against", other).rows]
    assert [link and link["row"] for link in links] == [2, None, None, 2, None, 2, 1, None]
    assert 0.5 < links[0]["score"] < links[6]["score"] == 1


def test_a_table_without_entries_links_nothing(dedupe, tmp_path):
    assert not any(row["link"] for row in dedupe("--against", toy.write_jsonl(tmp_path / "none.jsonl", [])).rows)


def test_mistakes(dedupe, run_folder):
    assert "did you mean name" in dedupe("--field=nmae").error
    assert "task: match" in dedupe(run=run_folder).error


@pytest.mark.parametrize(("hints", "pairs"), [("[]", 0), ("[sound]", 1)])
def test_names_in_two_scripts_are_compared_if_the_model_is_told_how_they_sound(cli, match_run, tmp_path, hints, pairs):
    table = toy.write_jsonl(
        tmp_path / "cities.jsonl", [{"name": "ワガドゥグ"}, {"name": "Ouagadougou"}, {"name": "Lima"}]
    )
    result = cli("dedupe", "--run", match_run, "--input", table, "--output=-", f"match.hints={hints}")
    assert f"and {pairs} candidate pair" in result.err


@pytest.fixture
def dedupe_file(cli, match_run, tmp_path):
    def run(name, text, *more):
        (tmp_path / name).write_text(text)
        return cli("dedupe", "--run", match_run, "--input", tmp_path / name, "--output=-", *more)

    return run


@pytest.mark.parametrize(("name", "sign"), [("a.tsv", ","), ("a.tsv", ";"), ("a.csv", ";"), ("a.csv", "|")])
def test_a_single_column_is_not_split(dedupe_file, name, sign):
    names = [f"Acme{sign} Inc.", f"Orbit{sign} Ltd."]
    assert [row["name"] for row in dedupe_file(name, "\n".join(["name", *names])).rows] == names


def test_a_single_column_with_bare_commas_is_ambiguous(dedupe_file):
    assert "may be a title" in dedupe_file("a.csv", "name\nAcme, Inc.\nOrbit, Ltd.\n").error


def test_pandas_index_costs_no_row_and_is_not_compared(dedupe_file):
    rows = dedupe_file("a.csv", ",name\n0,del\n1,dos\n2,del\n", "match.threshold=1").rows
    assert [(row["name"], row["cluster"]) for row in rows] == [("del", 0), ("dos", 1), ("del", 0)]


@pytest.mark.parametrize("id", ["ID", "_id", "row_number"])
def test_records_are_equal_whatever_their_ids_and_the_order_of_their_keys(dedupe_file, id):
    rows = [{id: 1, "a": "del", "b": "dos"}, {"b": "dos", "a": "del", id: 2}, {id: 3, "a": "dos", "b": "del"}]
    found = dedupe_file("a.jsonl", "\n".join(map(json.dumps, rows)), "match.threshold=1").rows
    assert [row["cluster"] for row in found] == [0, 0, 1]


def test_names_that_the_model_cannot_read_are_marked_and_not_joined(dedupe_file):
    names = ["name", "東京工業", "東京商事", *toy.PEOPLE[:3]]
    rows = dedupe_file("a.csv", "\n".join(names), "match.threshold=0").rows
    assert [(row["cluster"], row.get("unreadable")) for row in rows[:3]] == [(0, True), (1, True), (2, None)]
    assert "cannot read this data" in dedupe_file("a.csv", "\n".join(names[:3])).error
