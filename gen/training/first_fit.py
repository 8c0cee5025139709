"""Fits a new head to the states of the frozen encoder.

A random head would send large, meaningless gradients into the encoder at the start of fine-tuning (Kumar et al., 2022).
"""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

import torch

from gen.models.families.head_encoder import head_targets
from gen.models.heads import HeadModel
from gen.tasks.objectives import HeadObjective
from gen.utils.console import progress
from gen.utils.sequences import in_chunks

_BATCH_SIZE = 16
_BATCH_TOKENS = 1024
_STANDARDISING_BATCHES = 32
_WEIGHT_DECAY = 0.1


def fit_head(model: HeadModel, objective: HeadObjective, examples: Sequence[Any], count: int, seed: int) -> None:
    """Fit the model's head to a sample of `count` examples. The encoder reads each of them once."""
    rng = Random(seed)
    sample = [examples[index] for index in rng.sample(range(len(examples)), min(count, len(examples)))]
    sample.sort(key=objective.length)
    size = min(max(_BATCH_TOKENS // objective.length(sample[len(sample) // 2]), 1), _BATCH_SIZE)
    encoded = []
    with torch.no_grad(), progress("Fitting the head", len(sample), "example") as bar:
        model.train(False)
        for chunk in in_chunks(sample, size):
            head_examples = list(map(objective.head_example, chunk))
            batch = model.batch([example.source for example in head_examples])
            # In bf16, the states take half the memory.
            encoded.append((model.states(batch).bfloat16(), batch, head_targets(head_examples, model)))
            bar.update(len(chunk))
        rng.shuffle(encoded)
        if not model.head.mean.any():  # a head that only has a new label keeps its statistics
            first = encoded[:_STANDARDISING_BATCHES]
            model.head.fit_standardisation(
                torch.cat([states[batch.attention_mask.bool()] for states, batch, _ in first]).float()
            )
    steps = min(model.head.fitting_epochs * len(encoded), model.head.most_fitting_steps)
    weights = [weight for weight in model.head.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, model.head.fitting_rate, weight_decay=_WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=1, end_factor=0, total_iters=steps)
    with torch.enable_grad():
        model.head.train()
        for states, batch, targets in islice(cycle(encoded), steps):
            loss = model.loss(states.float(), batch, targets, objective.noise)
            (loss / len(states)).backward()
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    model.head.eval()
    model.config.is_fitted = True
