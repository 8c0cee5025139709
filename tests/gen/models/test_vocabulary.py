"""What the targets hold comes back whole."""

import pytest
import torch
from transformers import AutoTokenizer

import gen
from gen.config.sources import as_yaml
from gen.types import Prompt
from tests import toy

pytestmark = pytest.mark.slow

TEXTS = [
    '{"a": [1, 2]}',
    "a<b ~c `d` e",
    "Łódź 10⁶ 106",
    "if a:\n    b\n\n\tc",
    "{ a }{b",
    "東京　（大雨）",
    "a\n</s> b",
]
LOSSLESS = [toy.save_t5, toy.save_mt5, toy.save_bart, toy.save_mbart, toy.save_xlm_roberta, toy.save_byt5]


def trained(save, folder, texts, *overrides):
    (folder / "model").mkdir()
    rows = [{"source": text, "target": text} for text in texts] + toy.rows(8)
    return gen.train(
        toy.settings(save(folder / "model"), folder, rows), ["lengths={source: 64, target: 64}", *overrides]
    )


@pytest.mark.parametrize("save", LOSSLESS)
def test_targets_and_sources_survive_the_tokenizer_of_a_run(save, tmp_path):
    generator = trained(save, tmp_path, TEXTS, "language=en")._predictor.generator
    for encoded in (generator.encoder.targets(TEXTS), generator.encoder.prompts(list(map(Prompt, TEXTS)))):
        assert [generator.choice.engine._text(each.ids) for each in encoded] == TEXTS


def test_plain_transformers_reads_a_run_s_tokenizer_whole(tmp_path):
    trained(toy.save_t5, tmp_path, TEXTS)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "run")
    assert tokenizer.batch_decode(tokenizer(TEXTS[:-1])["input_ids"], skip_special_tokens=True) == TEXTS[:-1]


@pytest.mark.parametrize(
    ("save", "more"), [(toy.save_t5, []), (toy.save_t5, ["training.lora.r=8"]), (toy.save_xlm_roberta, [])]
)
def test_a_model_learns_to_write_them(save, more, tmp_path):
    texts = ["{bal}\n~", "Ł ban⁶"]
    run = trained(save, tmp_path, texts * 16, *toy.QUICK_LEARNING, "training.max_steps=100", *more)
    rows = [{"source": text} for text in texts]
    if not more:  # adapters cannot make a random model fluent
        assert run.predict(rows) == texts
    if save is toy.save_t5:
        assert gen.load(tmp_path / "run", ["decoding.engine=ctranslate2"]).predict(rows) == run.predict(rows)


@pytest.mark.parametrize("save", [toy.save_t5, toy.save_xlm_roberta])
def test_a_further_stage_keeps_the_earlier_characters_and_adds_its_own(save, tmp_path):
    first = trained(save, tmp_path, ["{bal}"])
    config = toy.settings(tmp_path / "run", tmp_path, [{"source": "bal ban", "target": "{bal~}"}] * 8)
    second = gen.train(config | {"output": str(tmp_path / "second")}, ["training.learning_rate=1e-9"])
    assert second._predictor.task.config.tokenizer.added_characters == "~"
    before, after = (run.model.get_input_embeddings().weight for run in (first, second))
    assert torch.allclose(after[:-1], before, atol=1e-6)
    assert second.tokenizer.decode(second.tokenizer("{bal~}")["input_ids"], skip_special_tokens=True) == "{bal~}"


def test_plain_data_changes_nothing_and_a_stray_space_leaves_the_sources_alone(tmp_path):
    (one := tmp_path / "one").mkdir()
    plain = trained(toy.save_t5, one, ["bal ban"])
    assert type(plain.tokenizer).__name__ == "T5Tokenizer"
    encoder = trained(toy.save_t5, tmp_path, ["bal  ban"])._predictor.generator.encoder
    assert (encoder.prompts([Prompt("a \n b")])[0].text, encoder.targets(["a  b"])[0].text) == ("a b", "a  b")


def test_an_unknown_script_is_refused_and_a_text_of_symbols_is_not(cli, config, tmp_path):
    (file := tmp_path / "config.yaml").write_text(as_yaml(config))
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "bal ban", "target": "東京で大雨"}] * 8)
    assert "cannot write this data" in cli("train", "--config", file).error
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "bal ban", "target": "{{~a~}}"}] * 8)
    assert 'added_characters="{}~"' in cli("train", "--config", file).err


def test_wordpiece_gets_what_stands_alone_and_is_warned_of_the_rest(tmp_path, capsys):
    generator = trained(toy.save_bert, tmp_path, ["bal\n雹", "Łbal"])._predictor.generator
    assert generator.choice.engine._text(generator.encoder.targets(["bal\n雹"])[0].ids) == "bal\n雹"
    assert "in the targets: Ł" in capsys.readouterr().err
