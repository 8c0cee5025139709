"""Made-up tables in which no two rows are the same thing, though most rows have near neighbours."""

# ruff: noqa: SIM905

import random
from itertools import product
from string import ascii_lowercase

GIVEN_NAMES = (
    "Mia Ole Ann Ben Eva Tom Ida Jan Dan Liam Noah Emma Olivia Sofia "
    "Lucas Henry Clara Oscar Nora Felix Maria Mario Daniel Daniela Peter Petra Hannah Jonas "
    "Leila Omar Priya Ravi Yuki Grace Victor Alice Hugo Irene Karl Laura "
).split()
SYLLABLES = "bar ken lund mor ash wick ton ley ford hal den gro stan well cot bri dal fen har mil".split()
CITIES = "Leeds York Bristol Oxford Derby Exeter Dundee Cardiff Belfast Norwich Bath Hull".split()
STREET_TYPES = ["Road", "Street", "Lane", "Avenue"]
GARMENTS = ["Rain Jacket", "Wool Sweater", "Running Shorts", "Linen Shirt", "Fleece Hoodie", "Hiking Trousers"]
COLOURS = ["Navy", "Olive", "Black", "Red", "Light Grey", "White"]
SIZES = ["XS", "S", "M", "L", "XL", "XXL"]
SURNAMES_JA = (
    "佐藤 鈴木 高橋 田中 伊藤 渡辺 山本 中村 小林 加藤 吉田 山田 松本 井上 木村 清水 高田 山口 森田 池田".split()
)
GIVEN_NAMES_JA = "太郎 次郎 花子 一郎 美咲 健太 陽子 翔太 直樹 真一 真二 恵子 裕子 大輔 由美".split()
TRADES_JA = "商事 工業 建設 電機 運輸 製作所 食品 印刷 鉄工 不動産".split()
TOWNS_JA = "港区芝浦 港区赤坂 新宿区西新宿 大阪市北区梅田 名古屋市中区栄 福岡市中央区天神 横浜市西区北幸".split()
BRANCHES_JA = "東京 大阪 京都 札幌 仙台 名古屋 福岡 横浜 新宿 西新宿".split()


def _word(rng):
    return "".join(rng.sample(SYLLABLES, rng.choice([2, 3]))).title()


def _street(rng):
    return f"{rng.randint(1, 120)} {_word(rng)} {rng.choice(STREET_TYPES)}"


def _address_ja(rng):
    return f"{rng.choice(TOWNS_JA)}{rng.randint(1, 6)}-{rng.randint(1, 30)}-{rng.randint(1, 20)}"


def _phone(rng):
    return f"0{rng.randint(113, 191)} {rng.randint(200, 999)} {rng.randint(0, 9999):04}"


def _date(rng, first=1935, last=2020):
    return f"{rng.randint(first, last)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def household(rng):
    shared = {"surname": _word(rng), "address": _street(rng), "city": rng.choice(CITIES), "phone": _phone(rng)}
    names = rng.sample(GIVEN_NAMES, rng.randint(1, 5))
    rows = [{"given_name": name, "birth_date": _date(rng)} | shared for name in names]
    if len(rows) > 3:  # twins
        rows[-1]["birth_date"] = rows[-2]["birth_date"]
    return rows


def household_ja(rng):
    surname = rng.choice(SURNAMES_JA)
    shared = {"住所": _address_ja(rng), "電話": _phone(rng)}
    return [{"氏名": f"{surname} {name}"} | shared for name in rng.sample(GIVEN_NAMES_JA, rng.randint(1, 4))]


def variants_in_name(rng):
    name = f"{_word(rng)} {rng.choice(GARMENTS)}"
    price = f"{rng.randint(15, 200)}.99"
    kinds = product(rng.sample(COLOURS, 2), rng.sample(SIZES, 3))
    return [{"name": f"{name} {colour} {size}", "price": price} for colour, size in kinds]


def variants_in_columns(rng):
    shared = {"product": f"{_word(rng)} {rng.choice(GARMENTS)}", "price": f"{rng.randint(15, 200)}.99"}
    return [shared | {"shade": colour, "fit": size} for colour, size in product(rng.sample(COLOURS, 2), SIZES[1:4])]


def branches(rng):
    shared = {"name": f"{_word(rng)} Stores Ltd", "phone": _phone(rng)}
    return [shared | {"address": _street(rng), "city": rng.choice(CITIES)} for _ in range(rng.randint(2, 5))]


def branches_ja(rng):
    name = f"株式会社{rng.choice(SURNAMES_JA)}{rng.choice(TRADES_JA)}"
    return [{"会社名": f"{name} {city}支店"} for city in rng.sample(BRANCHES_JA, rng.randint(2, 4))]


def flats(rng):
    street = _street(rng)
    city = rng.choice(CITIES)
    return [{"address": f"Flat {floor}{door}, {street}", "city": city} for floor, door in product(range(1, 4), "ABC")]


def serial_numbers(rng):
    shared = {"model": f"{_word(rng)} Printer", "site": rng.choice(CITIES), "bought": _date(rng, 2015, 2024)}
    first = rng.randrange(10**7)
    return [shared | {"serial_no": f"SN{first + step:08}"} for step in range(rng.randint(2, 8))]


def invoices(rng):
    shared = {"customer": f"{_word(rng)} Trading Ltd", "amount": f"{rng.randint(20, 900)}.00"}
    return [shared | {"date": f"2024-{month}-1"} for month in range(1, rng.randint(3, 12))]


GROUPS = [
    household,
    household_ja,
    variants_in_name,
    variants_in_columns,
    branches,
    branches_ja,
    flats,
    serial_numbers,
    invoices,
]


def without_duplicates(group, count, seed=0):
    """Return `count` distinct rows in random order, made of the near neighbours that `group` gives."""
    rng = random.Random(seed)
    rows = {}
    while len(rows) < count:
        rows |= {tuple(row.values()): row for row in group(rng)}
    return rng.sample(list(rows.values())[:count], count)


def with_duplicates(people, count, seed=0):
    """Add `count` people to a table of households again, as a clerk would. Return the rows and who each row is."""
    rng = random.Random(seed)

    def mistyped(text):
        index = rng.randrange(1, len(text) - 1)
        edits = [text[index + 1] + text[index], text[index + 1], rng.choice(ascii_lowercase) + text[index + 1]]
        return text[:index] + rng.choice(edits) + text[index + 2 :]

    changes = [
        lambda row: {"given_name": mistyped(row["given_name"])},
        lambda row: {"surname": mistyped(row["surname"])},
        lambda row: {"address": row["address"].replace("Road", "Rd").replace("Street", "St.").upper()},
        lambda row: {"address": _street(rng)},
        lambda row: {"phone": rng.choice(["", "N/A", _phone(rng)])},
        lambda row: {"phone": f"+44 {row['phone'][1:]}"},
        lambda row: {"birth_date": rng.choice(["", row["birth_date"].replace("-", "/")])},
    ]
    originals = rng.sample(range(len(people)), count)
    copies = [dict(people[original]) for original in originals]
    for original, copy in zip(originals, copies, strict=True):
        for change in rng.sample(changes, rng.choice([1, 2])):
            copy |= change(people[original])
    return people + copies, [*range(len(people)), *originals]
