import pytest

from gen.recipe.language import detect_language


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (["José Lee", "José Müller", "Zoë Ott", "René de Bruyn"], "en"),
        ([f"router x{number} by Wonka with cable" for number in range(60)] + ["Ｓｏｎｙ ＴＶ", "ソニー テレビ"], "en"),
        (["山田太郎", "佐藤花子", "José Lee"], "ja"),
        (["où est la gare", "réserver une chambre", "déjà payé", "très bien merci", "à demain"], "fr"),
    ],
)
def test_names_in_latin_script_get_no_guessed_language(texts, language):
    assert detect_language(texts) == language
