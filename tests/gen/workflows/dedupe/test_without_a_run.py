import csv
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from itertools import starmap
from pathlib import Path

import openpyxl
import pytest

import gen
from gen.linkage.blocking import Blocker
from gen.linkage.similarity import SimilarityModel
from gen.metrics.clusters import cluster_scores
from tests import toy

ROWS, TRUE = toy.people(240)
OWN = [row for number, row in enumerate(ROWS) if TRUE[number] == number]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dedupe(cli):
    def run(rows, *more, output="-", against=None):
        if against is not None:
            more = (*more, "--against", toy.write_jsonl(Path("other.jsonl"), against))
        return cli("dedupe", "--input", toy.write_jsonl(Path("in.jsonl"), rows), "--output", output, *more)

    return run


def clusters(result):
    return [row["cluster"] for row in result.rows]


def read_table(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(name, rows):
    with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def labels(*triples):
    rows = [{"left": ROWS[first], "right": ROWS[second], "label": label} for first, second, label in triples]
    return f"--labels={toy.write_jsonl(Path('labels.jsonl'), rows)}"


def test_it_finds_the_duplicates_and_says_why(dedupe):
    result = dedupe([{"id": f"p{number}"} | row for number, row in enumerate(ROWS)])
    assert cluster_scores(TRUE, clusters(result))["f1"] > 98
    assert "Comparing name, street, city, phone. Left out as ids: id." in result.err
    partner = result.rows[-1]["partner"]
    assert (TRUE[partner["row"]], partner["id"], partner["score"] > 0.9) == (TRUE[-1], f"p{partner['row']}", True)
    assert (len(partner["agree"]), len(partner["similar"]), partner["differ"]) == (3, 1, [])


@pytest.mark.parametrize("fields", [[], ["--field=name"]])
def test_a_table_without_duplicates_gets_none_and_one_with_few_gets_those(dedupe, fields):
    assert len(set(clusters(dedupe(OWN, *fields)))) == len(OWN)
    found = clusters(dedupe([*OWN, OWN[5] | {"name": OWN[5]["name"][:-1]}], *fields))
    assert (found[-1], len(set(found))) == (found[5], len(OWN))


def test_many_spellings_of_one_name_are_one_cluster(dedupe):
    names = [row["name"] for row in OWN[:8]]
    rows = [{"name": f"{name[:place]}x{name[place:]}"} for name in names for place in range(14)]
    assert sorted(Counter(clusters(dedupe(rows))).values()) == [14] * 8


@pytest.mark.slow
@pytest.mark.parametrize("rows", [[], [{"name": ""}], [{"name": "Acme"}], [{"name": "Acme"}, {"name": "?"}]])
@pytest.mark.parametrize("against", [None, [], [{"name": "Zeta"}]])
def test_next_to_nothing(dedupe, rows, against):
    assert len(dedupe(rows, "--report=r.html", "--pairs=p.csv", against=against).rows) == len(rows)


@pytest.mark.slow
def test_it_needs_no_torch():
    toy.write_jsonl(Path("in.jsonl"), ROWS[:30])
    code = (
        "import sys; from gen.cli import app; app(sys.argv[1:], standalone_mode=False); print('torch' in sys.modules)"
    )
    arguments = ["dedupe", "--input=in.jsonl", "--output=out.csv", "--report=r.html", "--pairs=p.xlsx"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("name", "value", "is_id"),
    [
        ("n", lambda row: 500 + row, True),
        ("customer_id", lambda row: f"C{row * 37}", True),
        ("顧客番号", lambda row: f"C{row * 37}", True),
        ("ref", lambda row: f"{row * 7919**6:032x}", True),
        ("tax_id", lambda row: f"T{TRUE[row] * 37}", False),
        ("mail", lambda row: f"{row}@example.org", False),
    ],
)
def test_ids_are_known_by_their_values(dedupe, name, value, is_id):
    result = dedupe([row | {name: value(number)} for number, row in enumerate(ROWS[:30])])
    assert (f"as ids: {name}." in result.err) == is_id


def test_an_earlier_result_is_an_input_like_any_other(dedupe, cli):
    dedupe(ROWS[:60], output="first.csv")
    again = cli("dedupe", "--input=first.csv", "--output=-")
    assert "Comparing name, street, city, phone.\n" in again.err
    assert [str(each) for each in clusters(again)] == [row["input_cluster"] for row in again.rows]
    assert "Comparing name, partner." in dedupe([{"name": "Acme", "partner": "Zeta"}]).err


def test_only_rows_that_agree_in_a_field_are_compared(dedupe):
    rows = [row | {"shop": shop} for shop in ("a", "b") for row in ROWS[:90]]
    found = clusters(dedupe(rows, "--same=shop"))
    assert cluster_scores([(shop, who) for shop in "ab" for who in TRUE[:90]], found)["f1"] > 98
    assert set(found[:90]).isdisjoint(found[90:])
    linked = dedupe(rows[:90], "--same=shop", against=rows[90:]).rows
    assert not any(row["link"] or row["partner"] for row in linked)
    assert "did you mean shop" in dedupe(rows, "--same=shp").error


@pytest.mark.slow
def test_links_have_the_other_rows_id_and_may_be_one_to_one(dedupe):
    register = [{"id": f"r{number}"} | row for number, row in enumerate(ROWS) if TRUE[number] == number]
    rows = dedupe(ROWS, against=register).rows
    assert sum(bool(row["link"]) and row["link"]["id"] == f"r{who}" for row, who in zip(rows, TRUE, strict=True)) > 236
    taken = [row["link"]["id"] for row in dedupe(ROWS + ROWS[:1], "--one-to-one", against=register).rows if row["link"]]
    assert sorted(taken) == sorted(row["id"] for row in register)
    assert "--against" in dedupe(ROWS, "--one-to-one").error


def test_tables_whose_columns_are_named_otherwise_are_linked_by_all_their_text(dedupe):
    other = [{"who": f"{row['name']}, {row['street']}", "tel": row["phone"]} for row in OWN[:60]]
    assert [row["link"] and row["link"]["row"] for row in dedupe(OWN[:60], against=other).rows] == list(range(60))


@pytest.mark.slow
def test_the_pairs_to_label_are_doubtful_ones_side_by_side_and_then_training_rows(dedupe, t5):
    dedupe(ROWS, "--pairs=pairs.csv", "--pair-count=60")
    pairs = read_table("pairs.csv")
    assert list(pairs[0])[:3] == ["left_name", "right_name", "left_street"]
    assert {row["label"] for row in pairs} == {""}
    assert len({row[side] for row in pairs for side in ("left_row", "right_row")}) == 120
    filled = [row | {"label": TRUE[int(row["left_row"])] == TRUE[int(row["right_row"])]} for row in pairs]
    assert 20 < sum(row["label"] for row in filled) < 40
    settings = toy.settings(t5, Path()) | {"task": "match", "lengths": {}}
    gen.train(settings, [f"data.train={write_table('pairs.csv', filled)}"])
    by_run = dedupe(ROWS, "--run=run", "--labels=pairs.csv", "match.band_low=0.5", "match.band_high=0.5")
    assert cluster_scores(TRUE, clusters(by_run))["f1"] > 85
    dedupe(ROWS, "--labels=pairs.csv", "--pairs=next.csv")
    asked = [{(row["left_row"], row["right_row"]) for row in each} for each in (pairs, read_table("next.csv"))]
    assert asked[0].isdisjoint(asked[1])


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.xlsx"])
def test_a_partly_labelled_spreadsheet_holds_text_as_text(dedupe, cli, name):
    rows = [{"name": "=SUM(acme)"}, {"name": "@acme zeta"}, {"name": "-zeta orbit"}]
    dedupe(rows, f"--pairs={name}")
    if name.endswith("xlsx"):
        book = openpyxl.load_workbook(name)
        assert {cell.data_type for cell in book.active["A"]} == {"s"}
        book.active["C2"] = 1
        book.save(name)
    else:
        first, *others = read_table(name)
        assert first["left"].startswith("'")
        write_table(name, [first | {"label": 1}, *others])
    assert len(set(clusters(dedupe(rows, f"--labels={name}")))) == 2
    assert "task: match" in cli("init", name).out


def test_a_pair_is_known_again_after_a_spreadsheet_has_rewritten_it_or_rows_were_added(dedupe):
    rows = [row | {"phone": "00" + row["phone"]} for row in OWN[:40]]
    dedupe(rows, "--pairs=pairs.csv")
    pair = read_table("pairs.csv")[0] | {"label": "yes"}
    for shift, changed in [(0, {"left_phone": int(pair["left_phone"])}), (3, {})]:
        found = clusters(dedupe(OWN[50 : 50 + shift] + rows, "--labels", write_table("one.csv", [pair | changed])))
        assert found[int(pair["left_row"]) + shift] == found[int(pair["right_row"]) + shift]


@pytest.mark.slow
def test_labels_hold(dedupe):
    found = clusters(dedupe(ROWS, labels((2, TRUE[2], 0), (3, 4, 1))))
    assert (found[2] == found[TRUE[2]], found[3] == found[4]) == (False, True)
    rows = dedupe(ROWS[2:4], labels((2, TRUE[2], 0), (3, 4, 1)), against=[ROWS[TRUE[2]], ROWS[4]]).rows
    assert [row["link"] for row in rows] == [None, {"row": 1, "score": 1}]


@pytest.mark.slow
def test_labels_teach_the_scorer_what_they_say_of_other_pairs(dedupe):
    twins = [row | {"city": "moved"} for row in OWN[:80]]
    rows = [*ROWS, *twins]
    taught = [{"left": one, "right": other, "label": 0} for one, other in zip(OWN[:30], twins, strict=False)]
    taught += [{"left": ROWS[row], "right": ROWS[TRUE[row]], "label": 1} for row in range(2, 90, 3)]
    before, after = (
        clusters(dedupe(rows, *more)) for more in ([], ["--labels", toy.write_jsonl(Path("l.jsonl"), taught)])
    )
    assert set(before[-50:]) <= set(before[:240])
    assert len(set(after[-50:]) & set(after[:240])) < 10


def test_labels_that_cannot_be_kept(dedupe):
    assert "line 1 give one pair two labels" in dedupe(ROWS, labels((0, 1, 1), (1, 0, 0))).error
    assert "line 2: this match would join" in dedupe(ROWS, labels((0, 1, 1), (1, 3, 1), (0, 3, 0))).error
    assert "no labelled pair is in the table" in dedupe(ROWS[:9], labels((30, 31, 1))).error
    assert "1 labelled pair has a side that is not" in dedupe(ROWS[:9], labels((30, 31, 1), (0, 1, 0))).err
    assert "has no labels" in dedupe(ROWS, labels((0, 1, ""))).error


@pytest.mark.slow
@pytest.mark.parametrize("name", ["first.jsonl", "first.csv", "first.xlsx"])
def test_earlier_rows_keep_their_clusters_and_new_clusters_get_new_ids(dedupe, name):
    empty = dict.fromkeys(ROWS[0], "") | {"id": 1}
    before = clusters(dedupe([empty, *ROWS[:120]]))
    dedupe([empty, *ROWS[:120]], output=name)
    after = clusters(dedupe([empty, *ROWS][::-1], "--previous", name))[::-1]
    assert after[:121] == before
    assert cluster_scores(TRUE, after[1:])["f1"] > 98
    assert min(each for each, who in zip(after[1:], TRUE, strict=True) if who >= 120) == max(before) + 1


def test_only_a_label_changes_an_earlier_cluster(dedupe):
    earlier = [row | {"cluster": name} for row, name in zip(ROWS, ["a", "b", "c", "d", "d"], strict=False)]
    previous = f"--previous={toy.write_jsonl(Path('earlier.jsonl'), earlier)}"
    assert clusters(dedupe(ROWS[:5], previous)) == list("abcdd")
    assert clusters(dedupe(ROWS[:5], previous, labels((0, 1, 1), (3, 4, 0)))) == [*"aacd", 0]
    assert "no cluster" in dedupe(ROWS, "--previous=in.jsonl").error
    assert "has no row of this table" in dedupe(OWN[20:], previous).error


@pytest.mark.slow
@pytest.mark.parametrize("against", [None, ROWS[:30]])
def test_the_report_shows_clusters_and_scores_and_text_stays_text(dedupe, against):
    dedupe([row | {"name": f"<script>{row['name']}"} for row in ROWS], "--report=r.html", against=against)
    page = Path("r.html").read_text(encoding="utf-8")
    assert all(each in page for each in ("The largest", "The most doubtful", "&lt;script&gt;", 'class="similar"'))
    assert "<script" not in page
    assert sum(map(int, re.search(r"of the scores: ([\d, ]+)", page)[1].split(", "))) == len(ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [False, True])
def test_a_killed_job_goes_on_unless_its_table_has_changed(dedupe, monkeypatch, changes):
    def stop(*_):
        raise KeyboardInterrupt

    rows = ROWS[::-1] if changes else ROWS
    whole = dedupe(rows).rows
    with monkeypatch.context() as patch:
        patch.setattr(SimilarityModel, "_refitted", stop)
        assert dedupe(ROWS, output="out.jsonl").status == 130
    assert not Path("out.jsonl").exists()
    if not changes:
        monkeypatch.setattr(Blocker, "neighbours", stop)
    assert dedupe(rows, output="out.jsonl").status == 0
    assert toy.read_jsonl(Path("out.jsonl")) == whole
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "out.jsonl"]


def test_copies_of_a_row_are_scored_once(dedupe):
    result = dedupe([ROWS[0]] * 3000 + [ROWS[1]])
    assert "2 distinct entries" in result.err
    assert [row["partner"]["row"] for row in result.rows[:3]] == [1, 0, 0]


@pytest.mark.parametrize("option", ["--pairs", "--report"])
def test_no_output_is_an_input(dedupe, option):
    assert "also an input" in dedupe(ROWS, labels((0, 1, 1)), option, "labels.jsonl", "--overwrite").error


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_clusters_are_scored_against_a_column_or_a_file(dedupe, cli, output):
    names = ["acme", "acme", "acme", "zeta", "orbit"]
    dedupe(
        [{"id": f"p{n}", "name": name, "who": who} for n, (name, who) in enumerate(zip(names, "aabbc", strict=True))],
        "--field=name",
        output=output,
    )
    Path("clusters.csv").write_text("id,cluster\np3,b\np0,a\np1,a\np2,b\n")
    Path("pairs.csv").write_text("id_1,id_2\np0,p1\np3,p2\n")
    for truth in ("who", "clusters.csv", "pairs.csv"):
        scores = cli("evaluate", "--predictions", output, "--truth", truth).json
        assert (scores["precision"], scores["recall"], scores["true_clusters"]) == (33.33, 50, 3)
    Path("pairs.csv").write_text("id_1,id_2\np0,p9\n")
    assert "line 2: no row has the id 'p9'" in cli("evaluate", "--predictions", output, "--truth=pairs.csv").error
    assert "did you mean who" in cli("evaluate", "--predictions", output, "--truth=whoo").error


@pytest.mark.parametrize("output", ["out.jsonl", "out.xlsx"])
def test_links_are_scored_against_a_column_or_a_file(dedupe, cli, output):
    rows = [{"name": name, "true": true} for name, true in [("acme", 7), ("zeta", 9), ("orbit", 9), ("quux", None)]]
    dedupe(rows, "--field=name", output=output, against=[{"id": 7, "name": "acme"}, {"id": 8, "name": "zeta"}])
    Path("matches.csv").write_text("ours,theirs\n0,7\n0,8\n1,9\n2,9\n")
    for truth in ("true", "matches.csv"):
        scores = cli("evaluate", "--predictions", output, "--truth", truth).json
        assert (scores["precision"], scores["recall"]) == (50, 33.33)


@pytest.mark.parametrize(
    "resave",
    [
        lambda name, value: (name.upper(), value),
        lambda name, value: (name, unicodedata.normalize("NFD", value)),
        lambda name, value: (name, float(value) if value.isdecimal() else value),
        lambda name, value: (name, value.translate(str.maketrans("017", "０１７"))),
        lambda name, value: (name, value.replace("Müller Ltd", "Müller Ldt")),
    ],
)
def test_labels_and_earlier_results_hold_after_they_were_saved_otherwise(dedupe, resave):
    rows = [{"id": "a", "name": "Café Müller Ltd", "zip": "01067"}, {"id": "b", "name": "Orbit", "zip": "00123"}]
    pair = {
        f"{side}_{name}": row[name]
        for side, row in zip(("left", "right"), rows, strict=True)
        for name in ("name", "zip")
    }
    files = {
        "labels": [pair | {"left_row": "0", "right_row": "1"}],
        "previous": [row | {"cluster": "7"} for row in rows],
    }
    saved = {name: [dict(starmap(resave, row.items())) for row in own] for name, own in files.items()}
    saved["labels"][0]["label"] = resave("label", "1")[1]
    for name, wanted in (("labels", [0, 0]), ("previous", [7, 7])):
        assert clusters(dedupe(rows, f"--{name}", write_table("saved.csv", saved[name]))) == wanted


def widened(rows, prefix="extra"):
    return [row | {f"{prefix} {number}": "" for number in range(1000)} for row in rows]


@pytest.mark.parametrize("against", [None, widened(ROWS[:3])], ids=["clusters", "links"])
def test_a_table_of_too_many_fields_is_refused_unless_the_fields_are_named(dedupe, against):
    rows = widened(ROWS[:6])
    refused = dedupe(rows, output="out.jsonl", against=against)
    assert re.search(r"in\.jsonl.*1,004 fields.*limit is 500.*--field", refused.error)
    assert not Path("out.jsonl").exists()
    assert len(dedupe(rows, "--field", "name", against=against).rows) == 6


def test_fields_that_only_one_table_has_do_not_count_towards_the_limit(dedupe):
    linked = dedupe(widened(OWN[:5]), against=widened(OWN[:5], prefix="other")).rows
    assert [row["link"]["row"] for row in linked] == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_evidence_in_small_blocks_gives_the_same_clusters(dedupe, monkeypatch):
    """A wide table has so many measures that fewer pairs are taken at once."""
    whole = clusters(dedupe(ROWS))
    monkeypatch.setattr("gen.linkage.similarity._MAX_EVIDENCE_VALUES", 6000)
    assert clusters(dedupe(ROWS)) == whole
