import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer, BertConfig, BertModel, PegasusConfig, PegasusForConditionalGeneration

from templates import Scorer
from templates.scoring import families
from templates.scoring.device import LIMITS
from tests import toy

pytestmark = pytest.mark.slow

# Few words, so that candidates share prefixes, repeat, and are the start of one another.
texts = st.lists(st.sampled_from([*toy.WORDS[:3], "Xy", "."]), max_size=7).map(" ".join)
batches = st.lists(st.tuples(texts, st.lists(texts, max_size=6)), min_size=1, max_size=3)


def own_score(model, tokenizer, source, candidate):
    with torch.no_grad():
        return -model(**tokenizer(source, text_target=candidate, return_tensors="pt")).loss.item()


def many_candidates(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(toy.WORDS[:5], k=rng.randint(1, 12))) for _ in range(count)]


@pytest.fixture
def decoded(monkeypatch):
    """How many nodes each pass of the tree decoded, and how many it could see."""
    passes, decode = [], families.decode

    def counted(model, nodes, *rest, **named):
        passes.append((nodes.tokens.numel(), nodes.depths.shape[1]))
        return decode(model, nodes, *rest, **named)

    monkeypatch.setattr(families, "decode", counted)
    return passes


@settings(max_examples=20)
@given(batch=batches)
def test_tree_and_rows_give_minus_the_models_own_loss(untrained, tokenizer, batch):
    expected = [[own_score(untrained, tokenizer, source, text) for text in texts] for source, texts in batch]
    for use_tree in (True, False):
        scores = Scorer(untrained, tokenizer, tree=use_tree).score_batch(*zip(*batch, strict=True))
        assert scores == [pytest.approx(row, abs=1e-4) for row in expected]


def test_the_sum_is_the_mean_times_the_tokens(untrained, tokenizer):
    scorer, candidates = Scorer(untrained, tokenizer), many_candidates(3)
    lengths = map(len, tokenizer(text_target=candidates)["input_ids"])
    expected = [mean * length for mean, length in zip(scorer.score("bal", candidates), lengths, strict=True)]
    assert scorer.score("bal", candidates, normalize=False) == pytest.approx(expected)


def test_a_source_is_encoded_once_and_a_prefix_decoded_once(untrained, tokenizer, decoded):
    candidates, encoded = many_candidates(30), []
    with untrained.get_encoder().register_forward_hook(lambda _, __, output: encoded.append(len(output[0]))):
        Scorer(untrained, tokenizer).score("bal ban", candidates)
    targets = tokenizer(text_target=candidates)["input_ids"]
    assert encoded == [1]
    assert sum(new for new, _ in decoded) == len({tuple(ids[:end]) for ids in targets for end in range(len(ids))})


def test_any_number_of_candidates_is_scored_in_bounded_pieces(untrained, tokenizer, decoded, monkeypatch):
    monkeypatch.setitem(LIMITS, "cpu", LIMITS["cpu"]._replace(logits=100 * len(tokenizer)))
    candidates, rows = many_candidates(800), []
    with untrained.get_output_embeddings().register_forward_hook(lambda _, __, logits: rows.append(len(logits))):
        scores = Scorer(untrained, tokenizer).score("bal ban", candidates)
    assert max(rows) <= 100
    assert max(seen for _, seen in decoded) <= 1536 < sum(new for new, _ in decoded)
    assert scores == pytest.approx(Scorer(untrained, tokenizer, tree=False).score("bal ban", candidates), abs=1e-4)


def test_many_sources_keep_their_order(untrained, tokenizer):
    sources, scorer = many_candidates(200), Scorer(untrained, tokenizer)
    scores = scorer.score_batch(sources, [[source] for source in sources])
    for source, (score,) in list(zip(sources, scores, strict=True))[::20]:
        assert score == pytest.approx(own_score(untrained, tokenizer, source, source), abs=1e-4)


def test_another_architecture_gets_the_same_numbers_without_a_tree(t5, decoded):
    tokenizer = AutoTokenizer.from_pretrained(t5)
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    model = PegasusForConditionalGeneration(PegasusConfig(vocab_size=len(tokenizer), init_std=0.2, **sizes)).eval()
    candidates = many_candidates(10)
    expected = [own_score(model, tokenizer, "bal", text) for text in candidates]
    assert Scorer(model, tokenizer).score("bal", candidates) == pytest.approx(expected, abs=1e-4)
    assert not decoded


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 0.3), (torch.float64, 1e-4)])
def test_the_models_dtype_is_used(untrained, tokenizer, dtype, tolerance):
    candidates = many_candidates(10)
    expected = Scorer(untrained, tokenizer).score("bal", candidates)
    scores = Scorer(deepcopy(untrained).to(dtype), tokenizer).score("bal", candidates)
    assert scores == pytest.approx(expected, abs=tolerance)


def test_a_training_model_is_scored_without_dropout_and_left_as_it_was(untrained, tokenizer):
    model, expected = deepcopy(untrained).train(), own_score(untrained, tokenizer, "bal", "ban bar")
    assert Scorer(model, tokenizer).score("bal", ["ban bar", "bas"])[0] == pytest.approx(expected, abs=1e-4)
    assert model.training
    assert own_score(model.eval(), tokenizer, "bal", "ban bar") == pytest.approx(expected)


def test_the_tokenizer_comes_from_the_same_place_as_the_model(bart, tmp_path):
    shutil.copytree(bart, tmp_path / "inner")
    scorer = Scorer.from_pretrained(tmp_path, subfolder="inner", local_files_only=True)
    assert scorer.score("bal", ["ban", "bar"]) == Scorer.from_pretrained(bart).score("bal", ["ban", "bar"])


def test_threads_may_share_a_scorer(family):
    scorer, jobs = Scorer.from_pretrained(family), [many_candidates(10, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda candidates: scorer.score("bal", candidates), jobs))
    assert together == [pytest.approx(scorer.score("bal", candidates), abs=1e-5) for candidates in jobs]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scorer: scorer.score(["a", "b"], ["c"]), "score_batch"),
        (lambda scorer: scorer.score("a", "bcd"), "a list of candidates"),
        (lambda scorer: scorer.score_batch(["a", "b"], [["c"]]), "2 sources but 1 lists"),
        (lambda scorer: scorer.score("a", ["b"] * 1_000_001), "one call takes 1,000,000"),
        (lambda scorer: scorer.score("bal " * 200, ["c"]), "the model reads 128"),
        (lambda scorer: scorer.score("c", ["bal " * 200]), "the model reads 128"),
        (lambda scorer: Scorer(BertModel(BertConfig(hidden_size=12)), scorer.tokenizer), "not an encoder-decoder"),
    ],
)
def test_a_wrong_call_is_refused(bart, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Scorer.from_pretrained(bart))
