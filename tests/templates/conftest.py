import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from tests import toy

FAMILIES = {"t5": toy.save_t5, "mt5": toy.save_mt5, "bart": toy.save_bart, "mbart": toy.save_mbart}


@pytest.fixture(scope="session", params=FAMILIES)
def family(request, tmp_path_factory):
    """Two layers, since the second takes its positions from the first."""
    return FAMILIES[request.param](tmp_path_factory.mktemp(request.param), layers=2)


@pytest.fixture(scope="session")
def tokenizer(family):
    return AutoTokenizer.from_pretrained(family)


@pytest.fixture(scope="session", params=["sdpa", "eager"])
def untrained(request, family):
    model = AutoModelForSeq2SeqLM.from_pretrained(family, attn_implementation=request.param)
    # It starts at zero, where leaving it out would not show.
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(generator=torch.Generator().manual_seed(0))
    return model
