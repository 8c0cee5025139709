from functools import cache
from itertools import pairwise
from math import exp

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.decoding.generator import Generator
from gen.models.backbone import Backbone
from gen.models.loading import load_model, load_tokenizer
from gen.tasks.loading import load_config
from gen.tasks.qa.rows import QaRow
from gen.tasks.qa.search import read_windows
from gen.tasks.qa.windows import Windower
from gen.utils.console import Counts
from templates.text.words import split_words
from tests import toy

PIECES = [
    "bal",
    "red",
    "...",
    "(",
    "1945",
    " ",
    " ",
    "  ",
    "\n",
    "😀",
    "東京",
    "㈱",
    "e\u0301",
    "\ufeff",
    "</s>",
    "मार्च",
]
CONTEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@pytest.fixture(scope="module", params=["t5", "bart", "mt5", "mbart", "mbart50", "xlm_roberta", "bert"])
def parts(request, tmp_path_factory):
    folder = getattr(toy, f"save_{request.param}")(tmp_path_factory.mktemp("model"))

    @cache
    def load(*overrides):
        bare = {"task": "qa", "model": str(folder), "output": "", "data": {"train": ""}, "lengths": {"source": 128}}
        config = load_config(bare, overrides)
        tokenizer = load_tokenizer(folder, config)
        generator = Generator(Backbone(load_model(folder, tokenizer, config).eval(), tokenizer), config)
        return Windower(generator, config, Counts()), generator, config

    return load


def ends_of(window, tokens):
    """The slices that are whole after these tokens."""
    cursors = window.passage.openings(window.units)
    for token in tokens:
        going = [each for cursor in cursors for each in window.passage.going_on(cursor, window.units)]
        cursors = [cursor._replace(left=cursor.left[1:]) for cursor in going if cursor.left[0] == token]
    return {cursor[:2] for cursor in cursors if not cursor.left}


@pytest.mark.slow
@settings(max_examples=25)
@given(CONTEXTS, st.booleans())
def test_what_training_writes_for_a_slice_the_search_may_write(parts, context, snap):
    windower, _, _ = parts(f"qa.snap_to_words={snap}")
    words = split_words(context, "en")
    for window in windower.windows(QaRow(context=context)):
        for first, last in ((first, last) for first in words for last in words if first <= last):
            if tokens := window.passage.write(*(place := window.passage.snapped(first.start, last.end))):
                assert context[place[0] : place[1]] in {context[start:end] for start, end in ends_of(window, tokens)}


@pytest.mark.slow
@pytest.mark.parametrize("context", ["so bal...", "(red)  ban"])
def test_a_wide_search_gives_every_slice_the_models_own_probability(parts, context):
    windower, generator, config = parts("qa.n_best=100")
    (window,) = windower.windows(QaRow(question="red", context=context))
    frame = generator.encoder.literal.target_frame

    def log_prob(tokens):
        labels = torch.tensor([frame.around(tokens)])
        log_probs = (
            generator.backbone.model(input_ids=torch.tensor([window.ids]), labels=labels).logits[0].log_softmax(dim=1)
        )
        written = slice(len(frame.before), len(frame.before) + len(tokens) + 1)
        return log_probs.gather(1, labels.T)[written].sum().item()

    (reading,) = read_windows([window], generator, config, Counts())
    words = split_words(context, "en")
    every = {tuple(window.passage.write(first.start, last.end)) for first in words for last in words if first <= last}
    assert {tuple(window.passage.write(*each[:2])) for each in reading.candidates} == every
    assert reading.none == pytest.approx(exp(log_prob([])), rel=1e-3)
    for start, end, probability in reading.candidates:
        assert probability == pytest.approx(exp(log_prob(window.passage.write(start, end))), rel=1e-3, abs=0)


def test_windows_fit_overlap_and_cover_the_context(parts):
    windower, _, _ = parts("lengths.source=48", "qa.stride=5")
    windows = windower.windows(QaRow(question="red " * 99, context=" ".join(toy.WORDS)))
    assert max(len(window.ids) for window in windows) == 48
    assert windows[-1].text.endswith(toy.WORDS[-1])
    assert {one.units.stop - other.units.start for one, other in pairwise(windows)} == {5}
