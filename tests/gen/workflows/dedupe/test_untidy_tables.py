from pathlib import Path

import pytest

import gen
from gen.workflows.dedupe.merging import best_value
from tests import tables, toy

PEOPLE = tables.without_duplicates(tables.household, 150, seed=4)

pytestmark = pytest.mark.usefixtures("folder")


def clusters(rows):
    return [row["cluster"] for row in rows]


def links(rows):
    return [row["link"] and row["link"]["row"] for row in rows]


def without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def label_pairs(label):
    rows = [row | {"label": label} for row in toy.read_jsonl(Path("pairs.jsonl"))]
    return toy.write_jsonl(Path("labels.jsonl"), rows)


@pytest.mark.parametrize(
    "renamed",
    [
        lambda row: {"full_name": f"{row['surname'].upper()}, {row['given_name']}"},
        lambda row: {"name": f"{row['given_name']} {row['surname']}"},
        lambda row: {"last_name": row["surname"], "first_name": row["given_name"]},
    ],
)
def test_names_that_are_split_in_other_ways_are_compared_whole(renamed):
    split = [without(row, "birth_date") for row in PEOPLE[:90]]
    whole = [renamed(row) | without(row, "given_name", "surname", "birth_date") for row in PEOPLE[60:]]
    assert links(gen.dedupe(split, against=whole)) == [None] * 60 + list(range(30))
    assert links(gen.dedupe(whole, against=split)) == list(range(60, 90)) + [None] * 60


def test_japanese_names_and_their_readings_are_joined_separately():
    split = [{"姓": "山田", "名": "太郎", "セイ": "ヤマダ", "メイ": "タロウ", "電話": "03-1234-5678"}]
    whole = [
        {"氏名": "山田 花子", "フリガナ": "ヤマダ ハナコ", "電話": "03-1234-5678"},
        {"氏名": "山田 太郎", "フリガナ": "ヤマダ タロウ", "電話": "03-1234-5678"},
    ]
    (row,) = gen.dedupe(split, against=whole)
    assert (row["link"]["row"], row["partner"]["agree"]) == (1, ["姓+名", "セイ+メイ", "電話"])


def test_a_joined_field_can_be_named_in_options_and_labelled(dedupe):
    split = [{"first": "Ann", "last": "Lee", "phone": "555 0101"}]
    against = toy.write_jsonl(Path("other.jsonl"), [{"full_name": "Lee, Bob", "phone": "555 0101"}])
    options = ["--against", against, "--field=first+last=full_name", "--field=phone"]
    assert links(dedupe(split, *options, "--pairs=pairs.jsonl").rows) == [None]
    assert links(dedupe(split, *options, "--labels", label_pairs(1)).rows) == [0]
    assert links(dedupe(split, *options[:2], "--labels", label_pairs(1)).rows) == [0]
    assert "no field 'first+lost'" in dedupe(split, *options[:2], "--field=first+lost=full_name").error


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("Voltex HDMI Cable Red 1 m", "Voltex HDMI Cable - 1 m, Red", True),
        ("Voltex HDMI Cable Red 1m", "Voltex HDMI Cable - 1 m, Red", True),
        ("Lumio Lamp 40 W 220 V", "Lumio Lamp 220V 40W", True),
        ("Lumio Lamp 40 W 220 V", "Lumio Lamp 40 V 220 W", False),
        ("Lumio Phone 8 GB RAM 128 GB", "Lumio Phone 128 GB RAM 8 GB", False),
        ("Flight from New York to Paris", "Flight from Paris to New York", False),
        ("Alpina Organic Milk Chocolate", "Alpina Organic Chocolate Milk", False),
    ],
)
def test_the_order_of_words_counts_only_where_it_can_change_the_meaning(first, second, is_same):
    found = clusters(gen.dedupe([first, second, "Orbit Kettle", "Zeta Desk"]))
    assert (found[0] == found[1]) == is_same


def test_variants_stay_apart_however_their_titles_are_laid_out():
    layouts = ["{} {} {}GB", "{0} - {2} GB, {1}", "{} {} {} GB"]
    things = [
        (f"{brand} USB Drive", colour, size)
        for brand in ("Northpeak", "Lumio", "Kestrel")
        for colour in ("Black", "Green", "Navy Blue", "Red")
        for size in (32, 64, 128)
    ]
    rows = [
        {"title": layouts[(number + number // 3 + copy) % 3].format(*thing), "price": len(thing[0])}
        for copy in (0, 1)
        for number, thing in enumerate(things)
    ]
    assert clusters(gen.dedupe(rows)) == [*range(36)] * 2


def test_a_value_that_many_unrelated_rows_have_is_missing(dedupe):
    rows = [row | {"email": f"{number}@example.com"} for number, row in enumerate(PEOPLE)]
    dummies = {"birth_date": "1 Jan 1970", "email": "noemail@example.com"}
    copies = [row | dummies for row in rows[:10]]
    relative = copies[0] | {"given_name": "Zachary"}
    result = dedupe([*rows, *copies, relative])
    assert clusters(result.rows) == [*range(150), *range(10), 150]
    assert "1970-01-01. If they are real, add --kind birth_date=text" in result.err
    assert "noemail@example.com. If" in result.err
    assert "read as missing" not in dedupe(rows + rows[:1] * 20).err


def test_merged_values_are_counted_in_standard_form():
    assert best_value(["1900-01-01", "19560225"]) == "19560225"
    assert best_value(["Zeta Laboratries", "Zeta Labs", "ZETA LABS"]) == "Zeta Labs"
    assert best_value(["サイトウコウギョウ", "斉藤工業", "サイトウコウギョウ"], prefer_kanji=True) == "斉藤工業"
    assert best_value(["ヒロセデンキ 第一工場", "広瀬電気第一工場"], prefer_kanji=True) == "広瀬電気第一工場"
    rows = [{"会社名": name, "電話": "03-1234-5678"} for name in ("サイトウコウギョウ", "斉藤工業")]
    gen.dedupe(rows, merged="merged.jsonl")
    assert [row["会社名"] for row in toy.read_jsonl(Path("merged.jsonl"))] == ["斉藤工業"]


@pytest.mark.parametrize("options", [[], ["--field=name"]])
@pytest.mark.parametrize("column", ["customer_id", "顧客番号"])
def test_a_column_that_is_recognised_as_an_id_names_the_rows(dedupe, cli, column, options):
    rows = [{column: key, "name": name} for key, name in (("a7", "Acme"), ("b2", "Zeta"), ("c9", "ACME"))]
    found = dedupe(rows, *options).rows
    assert found[0]["partner"]["id"] == "c9"
    truth = toy.write_jsonl(Path("truth.jsonl"), [{"id": "a7", "other": "c9"}])
    result = cli("evaluate", "--predictions", toy.write_jsonl(Path("out.jsonl"), found), "--truth", truth)
    assert '"f1": 100' in result.out


def test_people_with_another_name_and_another_email_need_no_review():
    rows = [without(row, "birth_date") | {"email": f"{row['given_name']}@{row['surname']}.example"} for row in PEOPLE]
    assert not any(row["review_reason"] == "given_name differs" for row in gen.dedupe(rows[:60]))


def test_labels_that_agree_settle_their_kind_of_pair(dedupe):
    rows = [without(row, "birth_date") for row in PEOPLE]
    result = dedupe(rows, "--pairs=pairs.jsonl", "--pair-count=12")
    assert sum(row["needs_review"] for row in result.rows) > 50
    assert result.err.index("--differ given_name") < result.err.index("--may-differ given_name")
    labels = toy.read_jsonl(label_pairs(0))
    files = [toy.write_jsonl(Path("a.jsonl"), labels[:6]), str(toy.write_jsonl(Path("b.jsonl"), labels[6:]))]
    assert sum(row["needs_review"] for row in gen.dedupe(rows, labels=files)) < 10


def test_a_few_accents_do_not_change_the_language(dedupe):
    rows = [row | {"email": f"{row['given_name']}@example.com".lower()} for row in PEOPLE[:40]]
    assert "The language is" not in dedupe([*rows, rows[0] | {"surname": "Müller"}]).err


def test_a_link_that_needs_review_is_not_called_a_duplicate(dedupe):
    rows = tables.without_duplicates(tables.invoices, 40)
    result = dedupe(rows[:20], "--against", toy.write_jsonl(Path("other.jsonl"), rows[20:]))
    assert "may have a match that was not linked" in result.err
    assert "duplicate" not in result.err
