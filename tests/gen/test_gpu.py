"""A GPU gives what the CPU gives. The models are tiny and made here, so nothing is downloaded."""

import pytest
import torch

import gen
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
