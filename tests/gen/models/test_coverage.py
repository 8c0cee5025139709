import pytest
from transformers import AutoTokenizer

from gen.models.coverage import Coverage
from templates.text.tokens import LiteralTokenizer
from tests import toy


@pytest.mark.parametrize(("unknown", "remedy"), [("ｂ", "normalize('NFKC', text)"), ("☃", "replace them")])
def test_the_warning_of_unknown_characters_has_a_remedy(tmp_path, monkeypatch, unknown, remedy):
    warnings = []
    monkeypatch.setattr("gen.utils.console.log.warning", warnings.append)
    coverage = Coverage()
    coverage.add([*toy.FILLERS, unknown])
    coverage.check(LiteralTokenizer(AutoTokenizer.from_pretrained(toy.save_bert(tmp_path))), "bert")
    (warning,) = warnings
    assert unknown in warning
    assert remedy in warning
