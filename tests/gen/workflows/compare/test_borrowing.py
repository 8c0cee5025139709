import pytest

from gen.workflows.compare.borrowing import Borrowing

TEXTS = ["Oil rose, said Acme on Monday.", "The price of oil fell at Zeta.", "ALL IN CAPITALS", "Shares Soar"]


@pytest.mark.parametrize(
    ("language", "prediction", "source", "shown", "borrowed"),
    [
        ("en", "acme cuts 500 jobs", "Zeta cuts jobs", "acme adds 500 jobs", ["500", "acme"]),
        ("en", "Acme's profit 1,200", "ACME made 1200", "Acme profit 1,200", []),
        ("en", "up 5 pct", "up 15.5 pct", "down 5 pct", ["5"]),
        ("en", "oil shares soar in capitals", "tin", "oil shares soar in capitals", []),
        ("en", "zeta up 7", "tin", "acme up 8", []),
        ("ja", "大阪で震度５の地震", "東京で地震があった", "大阪で震度5", ["5", "大阪"]),
        ("ja", "東京で大雨", "東京都で雨", "東京で大雨", []),
    ],
)
def test_only_a_name_or_number_that_the_source_lacks_counts(language, prediction, source, shown, borrowed):
    assert Borrowing(TEXTS, language).borrowed(prediction, source, [shown]) == borrowed
