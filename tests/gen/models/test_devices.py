import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

import gen
from tests import toy

ROWS = {"seq2seq": toy.rows, "ner": toy.entity_rows, "qa": toy.question_rows, "match": toy.pair_rows}


@pytest.mark.parametrize("task", ROWS)
def test_no_task_trains_or_predicts_with_cudnn_attention_and_torch_is_left_as_it_was(t5, tmp_path, task):
    rows, enabled = ROWS[task](60), set()
    config = toy.settings(t5, tmp_path, rows) | {"task": task, "lengths": {"source": 64, "target": 8}}
    with register_module_forward_pre_hook(lambda *_: enabled.add(torch.backends.cuda.cudnn_sdp_enabled())):
        gen.train(config).evaluate(rows)
    assert enabled == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()
