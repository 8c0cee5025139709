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
    assert f"and {pairs} likely pairs" in result.err
