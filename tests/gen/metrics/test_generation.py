import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU, CHRF

from gen.errors import GenError
from gen.metrics.generation import TextScores
from gen.tasks.seq2seq.rows import Seq2SeqRow

LINES = st.lists(st.sampled_from(["a", "b", "c", "d", "\n"]), max_size=25).map(" ".join)


def scores(language, references, predictions):
    metric = TextScores(language)
    rows = [Seq2SeqRow(target=first, other_targets=others) for first, *others in references]
    return metric.evaluate(rows, predictions), metric.signature


@given(LINES, LINES)
def test_rouge_l_sum_is_that_of_rouge_score(target, prediction):
    expected = RougeScorer(["rougeLsum"]).score(target, prediction)["rougeLsum"].fmeasure
    assert scores("en", [[target]], [prediction])[0]["rougeLsum"] == pytest.approx(100 * expected, abs=0.01)


@pytest.mark.parametrize(
    ("language", "references", "predictions"),
    [
        (
            "en",
            [["The cat sat on the mat.", "A cat sat"], ["Oil prices rise again", None]],
            ["The cat sat on a mat.", "oil"],
        ),
        ("ja", [["東京で大雨が降った"], ["大阪で大雪の予報が出た"]], ["東京で大雨が降る", "大阪で大雪の予報"]),
        ("zh", [["今天北京下大雨"]], ["北京下大雨了"]),
    ],
)
def test_chrf_and_bleu_are_those_of_sacrebleu_with_its_signature(language, references, predictions):
    found, signature = scores(language, [list(filter(None, each)) for each in references], predictions)
    for name, scorer in (("bleu", BLEU(trg_lang=language)), ("chrf", CHRF())):
        expected = scorer.corpus_score(predictions, list(zip(*references, strict=True))).score
        assert 0 < found[name] == round(expected, 2)
        assert str(scorer.get_signature()) in signature


def test_an_exact_match_is_with_any_reference_and_minds_case():
    assert scores("en", [["a", "é b\r\nc"], ["a"]], [" e\u0301 b\nc", "A"])[0]["exact_match"] == 50


@pytest.mark.parametrize(("language", "text"), [("ja", "雨が降る" * 25_001), ("en", "a b\n" * 6000)])
def test_a_text_past_the_limits_is_refused(language, text):
    with pytest.raises(GenError, match="Split or remove"):
        scores(language, [[text]], [text])


def test_unsupported_compares_whole_names_and_values_and_its_signature_says_so():
    metric = TextScores("en")
    row = Seq2SeqRow(source="Japanese firms and Micron sold 1,5 tons to seven buyers in Australia", target="sales")
    supported = ["sales in Japan", "sales of 1.5 tons", "sales to 7 buyers"]
    unsupported = ["sales in Austria", "sales by Microsoft", "sales of 15 tons", "sales to six buyers"]
    found = [metric.evaluate([row], [text])["unsupported"] for text in supported + unsupported]
    assert found == [0] * len(supported) + [100] * len(unsupported)
    assert metric.signature.endswith(" unsupported|numbers:value|names:forms+markers")
