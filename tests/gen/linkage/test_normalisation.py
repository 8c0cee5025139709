import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.linkage.comparison import Level, compare
from gen.linkage.kinds import Profile, Role, infer_profiles
from gen.linkage.normalisation import MISSING, Kind, normalised

SAME = [
    ("organisation", "株式会社 渡邊商店", "渡辺商店（株）", "ｶ)渡邉商店", "渡辺商店 御中"),
    ("organisation", "Smith & Sons Co., Ltd.", "SMITH AND SONS LIMITED", "smith and sons"),
    ("organisation", "キャノン・コンピューター", "ｷﾔﾉﾝ ｺﾝﾋﾟｭ-ﾀ", "きゃのんこんぴゅーた"),
    ("person", "濵﨑 櫻子", "浜崎桜子様", "濱崎\U000e0100 桜子"),
    ("person", "Dr. José Núñez-Ørsted", "jose nunez orsted"),
    ("person", "佐々木", "佐佐木"),
    ("address", "北海道帯広市西二十条南一丁目14番地47", "帯広市西20条南1-14-47"),
    ("address", "千代田区霞が関三丁目二番一号", "東京都千代田区霞ヶ関３の２の１", "千代田区霞ケ関3‐2‐1"),
    ("address", "長野県長野市大字鶴賀276番地", "長野市鶴賀276"),
    ("address", "三番町5番地 東ビル3階", "三番町5 東ビル3F"),
    (
        "date",
        "2019-05-01",
        "令和元年五月一日",
        "R1.5.1",
        "20190501",
        "May 1st, 2019",
        "2019-05-01 00:00:00",
        "5/1/2019",
    ),
    ("phone", "+81 3-1234-5678", "03(1234)5678", "０３－１２３４－５６７８", "312345678"),
    ("amount", "-1,200.50", "(1200.5)", "-1.200,50 €", "▲1200.50"),
    ("amount", "1万2000円", "¥12,000", "12000.0"),
]


@pytest.mark.parametrize("case", SAME, ids=str)
def test_spellings_of_one_value_have_one_standard_form(case):
    kind, *texts = case
    (text,) = {normalised(text, Kind(kind)).text for text in texts}
    assert text


@pytest.mark.parametrize("text", ["N/A", "#N/A", "(null)", "--", "?", "000-0000", "0000-00-00", "9999-12-31", "不明"])
def test_a_placeholder_is_missing(text):
    assert normalised(text) == MISSING


def test_a_column_decides_whether_the_day_comes_first():
    (profile,) = infer_profiles({"x": ["25/12/2020", "03/04/2021"]}).values()
    assert profile.read("03/04/2021").text == "2021-04-03"


@pytest.mark.parametrize(
    ("header", "values", "kind"),
    [
        ("FirstName", ["Xq"], "person"),
        ("x", ["Mary Lund", "John Okafor"], "person"),
        ("x", ["佐藤 花子", "鈴木一郎"], "person"),
        ("x", ["Acme GmbH", "Orbit Ltd", "Zeta"], "organisation"),
        ("x", ["8 Mill Road", "12 High St"], "address"),
        ("x", ["港区芝浦1-2-3"], "address"),
        ("email address", ["a@example.org"], "code"),
        ("x", ["AB-1234", "AB-77X"], "code"),
        ("x", ["$1,200", "3.5"], "amount"),
        ("x", ["red; green", "blue|red"], "list"),
        ("time", ["morning", "evening"], "text"),
    ],
)
def test_a_kind_is_inferred_from_the_header_and_the_values(header, values, kind):
    assert infer_profiles({header: values})[header].kind == kind


def level(kind, first, second):
    profile = Profile(Kind(kind), Role.NAME)
    return compare(profile.read(first).text, profile.read(second).text, profile).level


@pytest.mark.parametrize(
    ("kind", "first", "second", "wanted"),
    [
        ("text", "Zeta Intl Labs", "Zeta International Laboratories", Level.SIMILAR),
        ("text", "IBM Research", "International Business Machines Research", Level.SIMILAR),
        ("text", "Power Shot 16 GB black", "Powershot 16GB black", Level.AGREE),
        ("text", "Java developer", "JavaScript developer", Level.NEAR),
        ("text", "Eastern Bank", "Western Bank", Level.OTHER_WORD),
        ("text", "Henry VII", "Henry VIII", Level.OTHER_NUMBER),
        ("text", "Camera X100", "Camera X100B", Level.OTHER_NUMBER),
        ("text", "level -1", "level 1", Level.OTHER_NUMBER),
        ("text", "London to Paris", "Paris to London", Level.EXTRA),
        ("text", "Iceland", "Ireland", Level.NEAR),
        ("text", "日本電気", "日本電機", Level.NEAR),
        ("person", "Bob Lund", "Robert J. Lund", Level.EXTRA),
        ("person", "Bob Lund", "Bob Lund Jr.", Level.OTHER_WORD),
        ("person", "山田真", "山田真一", Level.OTHER_WORD),
        ("address", "Flat 2, 8 Mill Road", "Flat 8, 2 Mill Road", Level.OTHER_NUMBER),
        ("address", "芝浦1-2-3", "芝浦1-2-3 芝浦ビル5階", Level.EXTRA),
        ("code", "SN10001", "SN10002", Level.NEAR),
        ("code", "01067", "1067", Level.AGREE),
    ],
)
def test_how_two_values_differ(kind, first, second, wanted):
    assert level(kind, first, second) is wanted


TEXTS = st.lists(
    st.sampled_from([*"ab 10-.,+(/e万年丁目番ーカ髙株😀\0²", "ltd", "2024", "jun", "昭和"]), max_size=8
).map("".join)


@given(st.sampled_from(Kind), TEXTS, TEXTS)
def test_any_two_texts_can_be_compared_in_either_order(kind, first, second):
    assert level(kind, first, second) is level(kind, second, first)
