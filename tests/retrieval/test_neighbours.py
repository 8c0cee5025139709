import pytest

from retrieval import Index, Retriever, SelfFilter

STORY = "The central bank raised its discount rate by half a point on Monday to slow inflation"
HEADLINE = "central bank raises discount rate"


def self_retrieved(rows, k, language="en"):
    sources, targets = zip(*rows, strict=True)
    retriever = Retriever(Index.build(sources, language), sources, targets)
    neighbours = retriever.neighbours(sources, k, SelfFilter(sources, targets, language).gives_away)
    return [[neighbour.row for neighbour in found] for found in neighbours]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (STORY, HEADLINE),
        (STORY.upper().replace(" ", "  "), "a headline by another editor"),
        (STORY.replace("Monday", "Tuesday"), HEADLINE),
        (STORY.replace("Monday", "Tuesday"), "Central Bank Raises Discount Rate."),
        (STORY.replace("Monday", "Tuesday"), f"corrected: {HEADLINE}"),
        (f"{STORY}. Dealers had expected the move since prices jumped in spring, and markets stayed calm", HEADLINE),
    ],
)
def test_a_row_gets_neither_itself_nor_a_copy(source, target):
    rows = [(STORY, HEADLINE), (source, target), ("The bank cut its prime rate", "bank cuts prime rate")]
    assert self_retrieved(rows, k=3)[:2] == [[2], [2]]


def test_a_japanese_copy_is_filtered():
    story = "気象庁によると、東京では月曜日の朝から激しい雨が降り、多くの電車が止まった。"
    rows = [(story, "東京で大雨"), (story.replace("月曜", "火曜"), "東京で大雨"), ("大阪で雨が降った。", "大阪で雨")]
    assert self_retrieved(rows, k=2, language="ja")[:2] == [[2], [2]]


@pytest.mark.parametrize("label", ["yes", "positive", "a very good film indeed"])
def test_a_different_text_with_the_same_label_stays_a_neighbour(label):
    rows = [("the film was a joy from start to end", label), ("what a clever film, and so well acted", label)]
    assert self_retrieved(rows, k=1) == [[1], [0]]


def test_a_like_story_with_another_answer_stays_a_neighbour():
    rows = [(STORY, HEADLINE), (STORY.replace("raised", "cut"), HEADLINE.replace("raises", "cuts"))]
    assert self_retrieved(rows, k=1) == [[1], [0]]


def test_many_duplicates_do_not_use_up_the_places():
    rows = [(STORY, HEADLINE)] * 100 + [("bank rate", "a"), ("inflation", "b")]
    assert all(found == [100, 101] for found in self_retrieved(rows, k=2)[:100])


def test_a_row_with_no_target_does_not_use_up_a_place():
    sources = ["oil rose", "oil rose again"]
    ((neighbour,),) = Retriever(Index.build(sources), sources, ["", "原油高"]).neighbours(["oil rose"], k=1)
    assert (neighbour.row, neighbour.target, neighbour.source) == (1, "原油高", "oil rose again")
