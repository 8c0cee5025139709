"""Folds the ways in which one Japanese name or address is written, and gives its readings."""

import re
import unicodedata
from functools import lru_cache
from itertools import islice, product

import regex
from anyascii import anyascii

from gen.utils.kanji import HAN, in_standard_kanji, kana_readings, variants_of
from retrieval import japanese
from retrieval.grounding.numerals import kanji_value

KANA = regex.compile(r"\p{Katakana}")
CJK = regex.compile(r"[\p{Han}\p{Katakana}\p{Hiragana}]")

_MAX_READINGS = 12
_MAX_SPELLED_LETTERS = 4  # a Latin word of up to this length may be read letter by letter
_LETTER_NAMES = dict(
    zip(
        "abcdefghijklmnopqrstuvwxyz",
        "エー ビー シー デイー イー エフ ジー エイチ アイ ジエイ ケー エル エム エヌ オー ピー キユー アール エス "  # noqa: SIM905
        "テイー ユー ブイ ダブリユー エツクス ワイ ゼツト".split(),
        strict=True,
    )
)
_SCRIPT_RUN = regex.compile(r"\p{Han}+|[a-z]+|[^\p{Han}a-z ]+")
_LONG_SOUND = re.compile(r"(?<=[ou])u|(?<=e)i|([aiueo])(?=\1)|[^a-z0-9]")
_VOICING = str.maketrans("", "", "\u3099\u309aー")

_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}
_LARGE_KANA = str.maketrans("ァィゥェォッャュョヮヵヶヰヱヂヅ", "アイウエオツヤユヨワカケイエジズ")
_V_SOUNDS = {"ヴア": "バ", "ヴイ": "ビ", "ヴエ": "ベ", "ヴオ": "ボ", "ヴ": "ブ"}
_V_SOUND = re.compile("|".join(_V_SOUNDS))
_REPEATED = regex.compile(r"(\p{Han})々")
_DASH_AS_LONG_VOWEL = regex.compile(r"(?<=\p{Katakana})-(?![0-9a-z])")
_LONG_VOWEL_AS_DASH = re.compile(r"(?<=[0-9a-z])ー")
_FINAL_LONG_VOWEL = regex.compile(r"(?<=[\p{Katakana}ー]{3})ー(?!\p{Katakana})")

# Each legal form of the Companies Act and of the laws on other corporations, with its abbreviations and readings.
_LEGAL_FORMS = {
    "株式会社": r"\(株\)|^株\)|\(株$|カブシキ ?[ガカ]イシヤ|\(カ\)|^カ\)|\(カ$",
    "有限会社": r"\(有\)|^有\)|\(有$|ユウゲン ?[ガカ]イシヤ|\(ユ\)|^ユ\)|\(ユ$",
    "合同会社": r"\(同\)|ゴウドウ ?[ガカ]イシヤ",
    "合資会社": r"\(資\)|ゴウシ ?[ガカ]イシヤ",
    "合名会社": r"\(名\)|ゴウメイ ?[ガカ]イシヤ",
    "相互会社": r"\(相\)|ソウゴ ?[ガカ]イシヤ",
    "医療法人": r"医療法人 ?(?:社団|財団)|\(医\)|イリヨウホウジン",
    "社団法人": r"(?:一般|公益)社団法人|\([一公]?社\)|(?:イツパン|コウエキ)?シヤダンホウジン",
    "財団法人": r"(?:一般|公益)財団法人|\([一公]?財\)|(?:イツパン|コウエキ)?ザイダンホウジン",
    "学校法人": r"\(学\)|ガツコウホウジン",
    "社会福祉法人": r"\(社?福\)|シヤカイフクシホウジン",
    "宗教法人": r"\(宗\)|シユウキヨウホウジン",
    "独立行政法人": r"\(独\)|ドクリツギヨウセイホウジン",
    "特定非営利活動法人": r"npo ?法人|\(特非\)|トクテイヒエイリカツドウホウジン",
}
_LEGAL_FORM = re.compile("|".join(f"({spellings}|{name})" for name, spellings in _LEGAL_FORMS.items()))
_HONORIFIC = re.compile(r"(?<=..) ?(?:様|殿|御中)$")

_NUMERAL = "[〇一二三四五六七八九十百千]+"
_ADDRESS_NUMERAL = re.compile(
    rf"{_NUMERAL}(?=丁目|番|号|条|線|地割|階|[-ーノ][0-9〇一二三四五六七八九十])"
    rf"|(?:(?<=丁目)|(?<=番地)|(?<=[-ーノ番])){_NUMERAL}(?= |$)"
)
_BLOCK_MARK = re.compile(r"(?<=\d) ?(?:丁目|番地ノ?|番(?![町丁館街])ノ?|号室?(?![館棟])|ノ(?=\d)|ー|-) ?")
_LOOSE_DASH = re.compile(r"(?<=\d)-(?!\d)")
_FLOOR = re.compile(r"(?<=\d)階")
_POSTCODE = re.compile(r"^(?:〒 ?\d{3}-?\d{4}|\d{3}-\d{4}) ?(?=\D)")
_PREFECTURE = regex.compile(r"(東京都|北海道|京都府|大阪府|\p{Han}{2,3}(?<!市)県) ?(?=\D)")
_SECTION_MARK = re.compile(r"(?<=\D)[大小]?字(?=\D)")
_PARTICLE = regex.compile(r"(?<=\p{Han})[ケガカノ之](?=\p{Han})")
ADDRESS = regex.compile(
    rf"(?:\d|{_NUMERAL})(?:丁目|番地|番(?:\d|{_NUMERAL}))|\p{{Han}} ?\d+[-ー]\d+[-ー]\d"
    rf"|[市区町村郡]\D{{0,12}}\d+[-ー]\d"
)


def fold_script(text: str) -> str:
    """Return a text in standard kanji and large katakana. It must be in NFKC and lower case.

    >>> fold_script("髙橋鐵工"), fold_script("きゃのん"), fold_script("2ー7")
    ('高橋鉄工', 'キヤノン', '2-7')
    """
    text = in_standard_kanji(_REPEATED.sub(r"\1\1", text)).translate(_KATAKANA).translate(_LARGE_KANA)
    text = _V_SOUND.sub(lambda found: _V_SOUNDS[found[0]], text)
    text = _LONG_VOWEL_AS_DASH.sub("-", _DASH_AS_LONG_VOWEL.sub("ー", text))
    return _FINAL_LONG_VOWEL.sub("", text)


def are_variants(first: str, second: str) -> bool:
    """Return whether two words differ only in common kanji that are variants of each other, and are read alike.

    >>> are_variants("中嶋", "中島"), are_variants("伊藤", "伊東")
    (True, False)
    """
    if len(first) != len(second):
        return False
    if not all(one == other or other in variants_of(one) for one, other in zip(first, second, strict=True)):
        return False
    return not set(readings(first)).isdisjoint(readings(second))


def split_legal_form(text: str) -> tuple[str, str]:
    """Split the result of `fold_script` into a name and its legal form, which may be empty.

    >>> split_legal_form("加藤鉄工(株)"), split_legal_form("加藤様")
    (('加藤鉄工', '株式会社'), ('加藤', ''))
    """
    text = _HONORIFIC.sub("", text)
    found = _LEGAL_FORM.search(text)
    if not (found and found.lastindex and (name := _LEGAL_FORM.sub(" ", text).strip())):
        return text, ""
    return name, list(_LEGAL_FORMS)[found.lastindex - 1]


def split_prefecture(text: str) -> tuple[str, str]:
    """Split the result of `fold_script` into an address in standard form and its prefecture, which may be empty.

    >>> split_prefecture("東京都港区赤坂一丁目十七番五号")
    ('港区赤坂1-17-5', '東京都')
    """
    text = _POSTCODE.sub("", text)
    prefecture = _PREFECTURE.match(text)
    if prefecture:
        text = text[prefecture.end() :]
    text = _ADDRESS_NUMERAL.sub(lambda found: str(kanji_value(found[0]) or found[0]), text)
    text = _LOOSE_DASH.sub(" ", _BLOCK_MARK.sub("-", text))
    text = _PARTICLE.sub("", _SECTION_MARK.sub("", _FLOOR.sub("f ", text)))
    return text.strip(), prefecture[1] if prefecture else ""


def is_kana(text: str) -> bool:
    """Return whether the result of `fold_script` is a reading: it has kana, and no kanji or Latin letters."""
    return bool(KANA.search(text)) and not regex.search(r"[\p{Han}a-z]", text)


@lru_cache(2**16)
def readings(text: str) -> tuple[str, ...]:
    """Return the likeliest readings of a name in Latin letters, without voicing marks and long vowels.

    >>> readings("山田太郎")[0], readings("ヤマダ タロー")
    ('yamatataro', ('yamatataro',))
    """
    choices = [_readings_of_run(run) for run in _SCRIPT_RUN.findall(text)]
    spelled = ("".join(parts) for parts in islice(product(*choices), 2 * _MAX_READINGS))
    return tuple(dict.fromkeys(map(_loose_sound, spelled)))


def _readings_of_run(run: str) -> list[str]:
    if run.isascii() and run.isalpha() and len(run) <= _MAX_SPELLED_LETTERS:
        return ["".join(map(_LETTER_NAMES.__getitem__, run)), run]
    if not HAN.match(run):
        return [run]
    return kana_readings(run, _MAX_READINGS)


def _loose_sound(reading: str) -> str:
    unvoiced = unicodedata.normalize("NFD", reading.translate(_LARGE_KANA)).translate(_VOICING)
    return _LONG_SOUND.sub("", anyascii(unvoiced).lower())


def is_person_name(text: str) -> bool:
    """Return whether the dictionary knows each word of a text as a surname or a given name."""
    return all(word.feature[2] == "人名" for word in japanese.tokens(text))
