import pytest

from templates.ner.settings import RecognizerSettings


@pytest.mark.parametrize(
    ("language", "words", "template"),
    [
        ("en", ["person", "restaurant name"], "{span} is {a} {label} entity."),
        ("ja-JP", ["人名", "restaurant name"], "{span}は{label}です。"),
        ("sw", ["person", "restaurant name"], "{span} is {a} {label} entity."),
    ],
)
def test_defaults_follow_the_language(language, words, template):
    settings = RecognizerSettings(labels=["PER", "Restaurant_Name"]).filled(language)
    assert (list(settings.labels.values()), settings.templates[0].entity) == (words, template)


def test_given_words_come_before_defaults():
    assert RecognizerSettings(labels={"PER": "human"}).filled("en", ["LOC", "PER"]).labels == {
        "LOC": "location",
        "PER": "human",
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": []}, "no labels"),
        ({"labels": ["PER", "Person"]}, "PER and Person have the same word"),
        ({"templates": {"entity": "{span} is a name.", "none": "{span} is not."}}, "{label} once"),
        ({"templates": {"entity": "{label}: {span}", "none": "none: {span}"}}, "belong after {span}"),
        ({"templates": {"entity": "So {span} is {label}", "none": "{span} is not."}}, "the same text before"),
        ({"templates": {"entity": "{span} is {label}", "none": "{span}"}}, "needs some words"),
    ],
)
def test_wording_that_cannot_work_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        RecognizerSettings(**{"labels": ["PER"]} | given).filled("en")
