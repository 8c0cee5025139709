import random

import pytest

from gen.inference.label_checks import CONFIDENT, denial_confidences
from gen.tasks.loading import bare_task
from gen.tasks.match.rows import MatchPrediction
from gen.tasks.ner.rows import EntitySpan
from gen.tasks.qa.rows import Answer

SURE = 0.999
# A row, a prediction that agrees with its gold, and one that does not.
CASES = {
    "classify": ({"text": "a", "label": "x"}, *({"label": label, "score": SURE} for label in "xy")),
    "ner": (
        {"text": "a", "entities": [[0, 1, "x"]]},
        *([EntitySpan(start=0, end=1, label=label, score=SURE)] for label in "xy"),
    ),
    "qa": ({"context": "x y", "answer": "x"}, *(Answer(text=text, score=SURE) for text in "xy")),
    "match": (
        {"left": "a", "right": "b", "label": True},
        MatchPrediction(match=True, score=SURE),
        MatchPrediction(match=False, score=1 - SURE),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("accuracy", "are_listed"), [(0.41, False), (0.97, True)])
def test_a_model_that_is_sure_of_everything_is_believed_only_if_it_is_mostly_right(name, accuracy, are_listed):
    task = bare_task(name)
    row, right, wrong = CASES[name]
    if name == "classify":
        right, wrong = task.prediction_type(**right), task.prediction_type(**wrong)
    rng = random.Random(0)
    predictions = [right if rng.random() < accuracy else wrong for _ in range(300)]
    confidences = denial_confidences(task, [task.row_type(**row)] * 300, predictions)
    assert [confidence >= CONFIDENT for confidence in confidences] == [
        are_listed and prediction is wrong for prediction in predictions
    ]
    assert max(confidences) == pytest.approx(accuracy, abs=0.06)
