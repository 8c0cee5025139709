import csv
import json
import re
from collections import Counter
from pathlib import Path

import pytest

import gen
from gen.metrics.clusters import cluster_scores
from tests import tables, toy

UNRELATED = [row for number, row in enumerate(toy.people(300)[0]) if number % 3 < 2]
PERSON = "given_name,surname,birth_date,address,phone"
# Each case is a header, its rows, and the cluster of each row.
CASES = [
    ("address", "芝浦1-23-4 / 芝浦12-3-4", "01"),
    ("date", "2024-1-11 / 2024-11-1", "01"),
    ("name,amount", "Acme,-100.00 / Acme,100.00", "01"),
    ("price", "1.50 / 150", "01"),
    (PERSON, "Mia,Lund,2014-12-23,8 Mill Road,555 0101 / Ole,Lund,1948-08-24,8 Mill Road,555 0101", "01"),
    ("a,b,c,d,e", "Mia,Lund,2014-12-23,8 Mill Road,555 0101 / Ole,Lund,1948-08-24,8 Mill Road,555 0101", "01"),
    (PERSON, "Ole,Lund,1978-02-03,8 Mill Road,555 0101 / Ole,Lund,1948-08-24,8 Mill Road,555 0101", "01"),
    (PERSON, "Olle,Lund,24 Aug 1948,8 Mill Rd,5550101 / Ole,Lund,1948-08-24,8 Mill Road,555 0101", "00"),
    (PERSON, "Lund,Ole,1948-08-24,8 Mill Road, / Ole,Lund,1948-08-24,8 Mill Road,555 0101", "00"),
    ("name", "Rain Jacket Navy S / Rain Jacket Navy XL", "01"),
    ("name", "Flat 7A / Flat 7C", "01"),
    ("name", "C developer / C++ developer / C# developer", "012"),
    ("name", "Kansas / Arkansas / Gambia / Zambia / Niger / Nigeria", "012345"),
    ("name", "Photo Studio Home Edition / Photo Studio Pro Edition / Photo Studio", "012"),
    ("name", "Acme Trading Ltd / ACME Trading Limited / Acme Tarding Ltd / Acme Trading GmbH", "0001"),
    ("name,fax,phone,city", "Ann Lee,N/A,000-0000,- / Bob Ray,N/A,000-0000,-", "01"),
    ("name,phone,city", "N/A,000-0000,Leeds / N/A,000-0000,Leeds / ,,Leeds / Ann Lee,555 0101,Leeds", "0123"),
    ("name", "株式会社高橋 / 株式会社高田 / ㈱髙橋", "010"),
    ("name", "中嶋電機株式会社 / 中島電機(株) / 有限会社中村電機", "001"),
    ("name,address", "加藤鉄工株式会社,赤坂1-17-5 / 加藤鐵工㈱,赤坂一丁目十七番五号", "00"),
    ("address", "2ー7ー9 / ２−７−９", "00"),
    ("住所", "東京都港区虎ノ門4丁目1番地の1 / 〒105-0001 港区虎の門4-1-1 / 港区虎ノ門4-1-11", "001"),
    ("name", "山田太郎 / ヤマダタロウ / 山田次郎", "001"),
    ("date", "1975-06-30 / 昭和50年6月30日 / 30 Jun 1975", "000"),
    ("name,link", "Acme,acme.example / Acme,zeta.test", "01"),
    ("name,cluster", "Acme,north / Acme,west", "01"),
]

pytestmark = pytest.mark.usefixtures("folder")


def table(header, text):
    return [dict(zip(header.split(","), row.split(","), strict=True)) for row in text.split(" / ")]


def clusters(rows):
    return [row["cluster"] for row in rows]


def read_table(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("others", [0, pytest.param(200, marks=pytest.mark.slow)], ids=["alone", "among others"])
@pytest.mark.parametrize(("header", "text", "wanted"), CASES)
def test_spellings_of_one_thing_are_merged_and_different_things_are_not(header, text, wanted, others):
    rows = table(header, text)
    for number, row in enumerate(UNRELATED[:others]):
        cells = [row["name"], row["street"], *(f"{row['phone']}{number}",) * 3]
        rows.append(dict(zip(header.split(","), cells, strict=False)))
    found = gen.dedupe(rows)[: len(wanted)]
    assert "".join(map(str, clusters(found))) == wanted
    if wanted == "01" and (partner := found[0]["partner"]) and partner["row"] == 1:
        assert partner["score"] < 0.5
        assert partner["similar"] or partner["differ"]


@pytest.mark.parametrize("group", tables.GROUPS)
def test_a_table_without_duplicates_gets_next_to_no_merges(group):
    sizes = Counter(clusters(gen.dedupe(tables.without_duplicates(group, 250, seed=1))))
    assert sum(size for size in sizes.values() if size > 1) < 0.02 * 250


@pytest.mark.parametrize("group", [tables.household, tables.variants_in_name, tables.flats])
def test_no_row_is_linked_to_its_neighbour_in_another_table(group):
    rows = tables.without_duplicates(group, 200, seed=2)
    links = [row["link"] and row["link"]["row"] for row in gen.dedupe(rows[:120], against=rows[80:])]
    assert sum(link is not None for link in links[:80]) <= 1
    assert links[80:] == list(range(40))


def test_duplicates_are_found_among_near_neighbours():
    rows, true = tables.with_duplicates(tables.without_duplicates(tables.household, 500, seed=3), 100, seed=3)
    assert cluster_scores(true, clusters(gen.dedupe(rows)))["f1"] >= 97


def test_a_row_that_fits_two_people_joins_neither():
    rows = table(PERSON, "Mia,Lund,2014-12-23,8 Mill Road,555 0101 / Ole,Lund,1948-08-24,8 Mill Road,555 0101")
    found = gen.dedupe([*rows, rows[0] | {"given_name": "", "birth_date": "unknown"}])
    assert clusters(found) == [0, 1, 2]
    assert found[2]["review_reason"] == "fits two different rows equally well"


def test_a_field_in_which_retyped_rows_differ_too_does_not_keep_rows_apart():
    """Nothing tells a second visit from a second thing, until many typos show that the rows were typed again."""
    first = [row | {"entered": f"2023-1-{number % 28 + 1}"} for number, row in enumerate(UNRELATED[:80])]
    again = [row | {"entered": "2024-5-6"} for row in first[:40]]
    assert len(set(clusters(gen.dedupe(first + again)))) == 120
    for mistyped, count in ((5, 120), (30, 80)):
        again[:mistyped] = [row | {"name": own["name"][:-1]} for row, own in zip(again[:mistyped], first, strict=False)]
        assert len(set(clusters(gen.dedupe(first + again)))) == count


def test_undecided_pairs_come_first_with_their_field_and_can_be_overruled(dedupe):
    rows = tables.without_duplicates(tables.invoices, 60)
    result = dedupe(rows, "--pairs=pairs.csv")
    assert {(row["needs_review"], row["review_reason"]) for row in result.rows} == {(True, "date differs")}
    assert re.search(r"date differs, as in '2024-\d+-1' and .*--may-differ date.*--differ date", result.err)
    reasons = [row["review_reason"] for row in read_table("pairs.csv")]
    assert reasons[:30] == ["date differs"] * 30
    assert reasons == sorted(reasons, reverse=True)
    for option, count in (("--differ", 60), ("--may-differ", len({row["customer"] for row in rows}))):
        found = dedupe(rows, option, "date").rows
        assert len(set(clusters(found))) == count
        assert not any(row["needs_review"] for row in found)
    assert "both name 'date'" in dedupe(rows, "--differ=date", "--may-differ=date").error
    assert "did you mean date" in dedupe(rows, "--may-differ=dat").error


def test_labels_decide_a_conflict_for_other_pairs_too(dedupe):
    rows = tables.without_duplicates(tables.invoices, 90)
    dedupe(rows, "--pairs=pairs.jsonl", "--pair-count=8")
    labels = toy.write_jsonl(Path("labels.jsonl"), [row | {"label": 1} for row in toy.read_jsonl(Path("pairs.jsonl"))])
    assert len(set(clusters(dedupe(rows, "--labels", labels).rows))) == len({row["customer"] for row in rows})


@pytest.mark.parametrize("marriages", [1, 3])
def test_a_few_matches_with_different_names_do_not_merge_a_household(dedupe, marriages):
    names = ["Ann Lee", "Tom Lee", "Ines Costa", "Ines Berg", "Mia Lund", "Mia Okafor", "Eva Novak", "Eva Smith"]
    streets = ["12 Mill Road", "80 High Street", "3 Park Lane", "41 Station Close"]
    rows = [
        {"name": name, "phone": f"011{home} 496 0{home * 237 + 101}", "address": streets[home]}
        for name, home in zip(names, [0, 0, 1, 1, 2, 2, 3, 3], strict=True)
    ]
    pairs = [{"left": rows[first], "right": rows[first + 1], "label": 1} for first in (2, 4, 6)[:marriages]]
    found = clusters(dedupe(rows, "--kind=name=person", "--labels", toy.write_jsonl(Path("l.jsonl"), pairs)).rows)
    assert found[0] != found[1]
    assert found[2] == found[3]


def test_differ_holds_along_a_chain_of_rows_that_lack_the_field(dedupe):
    rows = table("name,tax", "Acme Trading,A17 / Acme Trading, / ACME Trading Ltd,B99 / Acme Trading Ltd,b99")
    found = clusters(dedupe(rows, "--field=name", "--differ=tax").rows)
    assert found[0] != found[2] == found[3]
    labels = toy.write_jsonl(Path("l.jsonl"), [{"left": rows[0], "right": rows[2], "label": 1}])
    assert "--differ keeps apart" in dedupe(rows, "--differ=tax", "--labels", labels).error
    assert [row["link"] for row in gen.dedupe(rows[:1], against=rows[2:], fields="name", differ="tax")] == [None]


@pytest.mark.parametrize("by", ["cells", "rows"])
def test_rows_that_differ_only_in_an_id_are_counted_and_can_be_kept_apart(dedupe, by):
    rows = table("invoice_no,customer,amount", "INV-001,Acme,500 / INV-002,Acme,500 / INV-003,Zeta,70")
    result = dedupe(rows)
    assert clusters(result.rows) == [0, 0, 1]
    assert re.search("2 merged rows differ only in invoice_no.*--differ invoice_no", result.err)
    assert clusters(dedupe(rows, "--differ=invoice_no").rows) == [0, 1, 2]
    side = {"customer": "Acme", "amount": "500"}
    pair = {"left": rows[1], "right": rows[0]} if by == "cells" else {"left": side, "right": side}
    pair |= {"left_row": 0, "right_row": 1} if by == "rows" else {}
    result = dedupe(rows, "--labels", toy.write_jsonl(Path("l.jsonl"), [pair | {"label": 0}]))
    assert clusters(result.rows) == [0, 1, 2]
    assert not any(row["needs_review"] for row in result.rows)


def test_a_name_with_hundreds_of_rows_is_one_cluster():
    names = ["Orbit Electronics"] * 290 + ["Orbit Electronic", "ORBIT Electroncs"] * 5 + ["Zeta Foods"] * 30
    rows = [
        {"name": name, "inventors": f"{UNRELATED[number % 200]['name']}; {UNRELATED[number // 2]['street']}"}
        for number, name in enumerate(names)
    ]
    assert clusters(gen.dedupe(rows)) == [0] * 300 + [1] * 30


def test_kinds_and_the_language_are_logged_and_can_be_set(dedupe):
    rows = table("取引先,x", "株式会社さくら商事,1.10 / ㈱さくら商事,1.1")
    result = dedupe(rows)
    assert "取引先=organisation, x=amount" in result.err
    assert "The language is ja" in result.err
    assert clusters(result.rows) == [0, 0]
    assert clusters(dedupe(rows, "--kind=x=code").rows) == [0, 1]
    assert "one of person, organisation" in dedupe(rows, "--kind=x=colour").error
    assert "no field 'y' is compared" in dedupe(rows, "--kind=y=code").error


def test_names_are_found_by_their_readings():
    read = {
        "佐藤": "サトウ",
        "鈴木": "スズキ",
        "高橋": "タカハシ",
        "渡辺": "ワタナベ",
        "井上": "イノウエ",
        "清水": "シミズ",
    }
    given = {"太郎": "タロウ", "次郎": "ジロウ", "花子": "ハナコ", "健太": "ケンタ", "直樹": "ナオキ", "陽子": "ようこ"}
    names = [surname + name for surname in read for name in given]
    readings = [f"{surname} {name}" for surname in read.values() for name in given.values()]
    assert clusters(gen.dedupe(names + readings)) == [*range(36)] * 2
    assert [row["link"]["row"] for row in gen.dedupe(readings, against=names)] == [*range(36)]


def test_the_columns_of_two_tables_are_paired(dedupe):
    rows = [{"title": row["name"], "shop": row["city"], "note": "old"} for row in UNRELATED[:30]]
    other = [{"title": "none", "name": row["name"].upper(), "site": row["city"]} for row in UNRELATED[:30]]
    against = f"--against={toy.write_jsonl(Path('other.jsonl'), other)}"
    found = dedupe(rows, against, "--field=title=name", "--same=shop=site", "--pairs=p.csv").rows
    assert [(row["link"]["row"], row["partner"]["agree"]) for row in found] == [(n, ["title"]) for n in range(30)]
    assert "--same shop=NAME" in dedupe(rows, against, "--same=shop").error
    assert "Add --against" in dedupe(rows, "--field=title=name").error


@pytest.mark.parametrize("name", ["merged.jsonl", "merged.csv"])
def test_merged_has_one_row_for_each_cluster(dedupe, name):
    rows = table("id,name,phone", "a,Zeta Labs,N/A / b,Orbit Foods,555 0177 / c,Zeta Laboratories,555 0101")
    dedupe(rows, "--merged", name)
    merged = read_table(name) if name.endswith("csv") else toy.read_jsonl(Path(name))
    assert [list(row.values())[:3] for row in merged] == [["a", "Zeta Laboratories", "555 0101"], [*rows[1].values()]]
    assert [json.loads(row["members"]) if name.endswith("csv") else row["members"] for row in merged] == [
        ["a", "c"],
        ["b"],
    ]
    assert "already exists" in dedupe(rows, "--merged", name).error
    assert "with --against there are none" in dedupe(rows, "--merged=m.csv", "--against=in.jsonl").error


def test_a_merged_address_is_one_that_a_row_has(dedupe):
    homes = "Ann Lee,LS1 4AB,Wolverhampton,3 Elm Way / Ann Lee,S1 2CD,York,12 Millstone Road"
    rows = table("name,postcode,city,street", homes)
    labels = toy.write_jsonl(Path("l.jsonl"), [{"left": rows[0], "right": rows[1], "label": 1}])
    dedupe(rows, "--merged=m.jsonl", "--labels", labels)
    (merged,) = toy.read_jsonl(Path("m.jsonl"))
    assert rows[1].items() <= merged.items()


def test_the_report_leads_with_what_needs_a_decision_and_gives_a_clusters_weakest_link(dedupe):
    names = ["Acme Trading", "Acme Trading", "Acme Tarding", "Acme Tarding", "Zeta Home", "Zeta Office", "X 1", "X 2"]
    dedupe([{"name": name, "phone": f"555 01{ord(name[0])}"} for name in names], "--report=r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert re.findall('<h2 id="(.*?)"', page) == ["undecided", "doubtful", "refused", "largest", "scores"]
    undecided, doubtful, refused = page.split("<h2")[1:4]
    assert "Zeta Office" in undecided and "--may-differ name" in undecided
    assert re.search(r"4 rows, weakest link 0\.\d\d", doubtful)
    assert "X 2" in refused


def test_a_header_may_have_several_lines():
    rows = [{"firm\nname": "Acme Ltd", "staff": 3}, {"firm\nname": "ACME", "staff": "3"}, {"firm\nname": "Zeta"}]
    found = gen.dedupe(rows, differ="firm\nname")
    assert (clusters(found), found[0]["partner"]["agree"]) == ([0, 0, 1], ["firm name", "staff"])
    assert clusters(gen.dedupe(rows[::-1], previous=found)) == [1, 0, 0]


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr("gen.workflows.dedupe.candidates._ROWS_AT_ONCE", 16)
    monkeypatch.setattr("gen.linkage.unsupervised._PAIRS_PER_BLOCK", 16)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr("gen.workflows.dedupe.journal.usable_cores", lambda threads=threads: threads)
        results.append(gen.dedupe(toy.people(120)[0]))
    assert results[0] == results[1]
