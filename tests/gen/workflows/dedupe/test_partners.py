import pytest

import gen


@pytest.mark.parametrize(
    ("first", "second", "agrees"),
    [
        ("0113 496 0101", "0113-496-0101", True),
        ("(0113) 496-0101", "01134960101", True),
        ("山田 太郎", "山田・太郎", True),
        ("0113 496 0101", "0113-496-0102", False),
        ("8.1", "81", False),
    ],
)
def test_values_agree_whatever_parts_their_words(first, second, agrees):
    row, _ = gen.dedupe([{"name": "Acme", "x": first}, {"name": "Acme", "x": second}])
    assert ("x" in row["partner"]["agree"]) == agrees
