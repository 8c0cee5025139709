import json

import pytest

from tests import toy

ROWS = [{"source": "関西の国際会議", "target": "bal"}, {"source": "関西国際空港", "target": "ban"}]
QUERY = json.dumps({"source": "国際"})


@pytest.fixture
def dictionary(tmp_path):
    return tmp_path / "words.csv"


@pytest.fixture
def retrieve(cli, config_file, dictionary, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", ROWS)
    settings = ["language=ja", "retrieval.k=2", f"retrieval.user_dictionary={dictionary}"]

    def run(text, *overrides):
        dictionary.write_bytes(text.encode())
        return cli("retrieve", "--config", config_file, "--input=-", "--output=-", *settings, *overrides, stdin=QUERY)

    return run


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("", {"bal", "ban"}),
        ("関西国際空港,関西国際空港", {"bal"}),
        ('\ufeff# 空港\r\n,,,\r\n"関西国際空港", 関西　国際空港,カンサイ コクサイクウコウ,名詞\r\n', {"bal"}),
    ],
)
def test_entries_change_what_is_found(retrieve, text, targets):
    assert {neighbour["target"] for neighbour in retrieve(text).rows[0]["neighbours"]} == targets


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# 空港\n関西国際空港", "line 2: the second column"),
        ("関西国際空港,1285,1285,5000,名詞", "line 1: the second column"),
        ("東京都,東京 都\n東京都,東 京都", "line 2: an earlier line"),
        pytest.param("東" * 200_000, "line 1: ", id="huge"),
    ],
)
def test_a_bad_entry_is_named(retrieve, text, message):
    assert message in retrieve(text).error


def test_another_language_is_refused(retrieve):
    assert "only for Japanese" in retrieve("", "language=en").error


def test_a_run_keeps_its_entries(cli, config_file, dictionary, tmp_path):
    dictionary.write_text("balban,bal ban", encoding="utf-8")
    settings = ["language=ja", "retrieval.k=1", f"retrieval.user_dictionary={dictionary}"]
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "bal", "target": "red"}, {"source": "del", "target": "pink"}])
    assert cli("train", "--config", config_file, *settings).status == 0
    dictionary.unlink()
    arguments = ["--run", tmp_path / "run", "--input=-", "--output=-", "--explain"]
    (row,) = cli("generate", *arguments, stdin='{"source": "balban"}').rows
    assert row["neighbours"][0]["target"] == "red"
