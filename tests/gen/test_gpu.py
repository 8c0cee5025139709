"""A GPU gives what the CPU gives. The models are tiny and made here, so nothing is downloaded."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import gen
from gen.decoding.engines.plain import GraphEngine
from gen.models.families.encoder_decoder import EncoderDecoder
from gen.models.families.graphed_loss import GraphedLoss
from gen.types import TargetExample
from templates import Scorer
from tests import toy

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")]

ROWS = {
    "seq2seq": toy.rows(200),
    "ner": toy.entity_rows(200),
    "qa": toy.question_rows(200),
    "match": toy.pair_rows(200),
}


def test_the_scorer_gives_the_same_scores(model):
    scorer, candidates = Scorer.from_pretrained(model), [row["source"] for row in toy.rows(300)]
    expected = scorer.score("bal ban", candidates)
    scorer.model.cuda()
    assert scorer.score("bal ban", candidates) == pytest.approx(expected, abs=1e-3)


def test_the_scorer_waits_for_the_device_no_more_often_for_more_tokens(model):
    scorer = Scorer.from_pretrained(model)
    scorer.model.cuda()

    def waits(count):
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with pytest.warns(UserWarning, match="synchroniz") as caught:
                scorer.score("bal ban", [row["target"] for row in toy.rows(count)])
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return len(caught)

    assert waits(40) <= waits(4) + 2


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_replayed_step_has_the_plain_loss_and_gradient_as_the_weights_change(model, precision):
    network = AutoModelForSeq2SeqLM.from_pretrained(model).cuda().train()
    for module in network.modules():  # no dropout, so that both passes compute the same
        module.training = module is network
    tokenizer = AutoTokenizer.from_pretrained(model)
    graphed = GraphedLoss(network, tokenizer.pad_token_id, smoothing=0.1)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    tolerance = 1e-4 if precision == "fp32" else 0.05
    for step in range(8):
        encoded = (tokenizer(row["source"] * (1 + step % 2), text_target=row["target"]) for row in toy.rows(4, step))
        examples = [TargetExample(row.input_ids, row.labels) for row in encoded]
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=precision == "bf16"):
            plain = EncoderDecoder().target_loss(network, examples, tokenizer.pad_token_id, 0.1)
            loss = graphed(examples)
        expected = parameters_to_vector(torch.autograd.grad(plain / 7, list(network.parameters())))
        (loss / 7).backward()
        found = parameters_to_vector(weight.grad for weight in network.parameters())
        assert loss.item() == pytest.approx(plain.item(), rel=tolerance)
        assert (found - expected).norm() < tolerance * expected.norm()
        optimizer.step()
    assert any(graphed._graphs.values())


@pytest.mark.parametrize("decoding", ["num_beams: 1", "num_beams: 4, no_repeat_ngram_size: 2, min_new_tokens: 34"])
def test_a_replayed_search_writes_what_transformers_writes(model, tmp_path, decoding):
    gen.train(toy.settings(model, tmp_path, toy.rows(200)), [*toy.QUICK_LEARNING, "device=cuda"])
    overrides = [f"decoding={{{decoding}, max_new_tokens: 40, batch_size: 7}}", "device=cuda"]
    fast, plain = (
        gen.load(tmp_path / "run", [*overrides, f"decoding.engine={key}"]) for key in ("auto", "transformers")
    )
    assert isinstance(fast._predictor.generator.choice.engine, GraphEngine)
    rows = toy.rows(30, seed=1)
    assert fast.predict(rows) == plain.predict(rows)


@pytest.mark.parametrize(
    "more", [[], ["training.lora.r=4", "training.gradient_checkpointing=true"]], ids=["all", "lora"]
)
@pytest.mark.parametrize("task", ROWS)
def test_a_run_trained_on_it_scores_the_same_on_the_cpu(model, tmp_path, task, more):
    config = toy.settings(model, tmp_path, ROWS[task]) | {"task": task, "lengths": {"source": 64, "target": 8}}
    run = gen.train(config, [*toy.QUICK_LEARNING, "device=cuda", "training.bf16=null", *more])
    assert run.model.device.type == "cuda"
    name = "rouge1" if task == "seq2seq" else "f1"
    on_cpu = gen.load(tmp_path / "run", ["device=cpu"]).evaluate(ROWS[task])[name]
    assert run.evaluate(ROWS[task])[name] == pytest.approx(on_cpu, abs=1)
