"""Implements `gen check` and `gen.check`, which report on a config and its data without training."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np

from gen.config.sources import ConfigSource
from gen.errors import GenError
from gen.io.records import Flags
from gen.tasks.base import AnyTask
from gen.training.job import TrainingRefusedError
from gen.types import Item
from gen.utils.console import captured
from gen.utils.sequences import in_chunks
from gen.workflows.job_config import JobConfig
from retrieval.neighbours import source_key
from templates.text.tokens import LiteralTokenizer, one_line

_SHOWN_INPUTS = 3
_SHOWN_LABELS = 100
_ROWS_AT_ONCE = 1024


def check(
    config: ConfigSource, overrides: Iterable[str] = (), *, overwrite: bool = False, skip_bad_rows: bool = False
) -> dict[str, Any]:
    """Report on a config and its data, without training.

    Args:
        config: a YAML file or a mapping.
        overrides: changes to the config, written as on the command line.
        overwrite: replace an earlier side file of bad rows.
        skip_bad_rows: write bad rows to a side file and go on.

    Returns:
        What `gen check` prints: the rows as the model will see them, every chosen setting with its reason, and the
        estimated time and memory. It has `refused`, with the reason, if training would stop at this data.

    Raises:
        GenError: if the config, a data file or the model cannot be read.

    Example:
        `gen.check("headlines.yaml")["choices"]["training.max_steps"]["why"]`
    """
    given = JobConfig(config, overrides)
    try:
        job = given.training_job(given.load(), Flags(overwrite, skip_bad_rows), resumes=False)
    except TrainingRefusedError as error:
        return {"refused": str(error)}
    splits = job.splits
    resolved = job.resolved
    if not resolved.config.data.train:
        notes = [caution.message for caution in resolved.cautions]
        return {"rows_in_training_files": 0, "choices": resolved.listed(), "notes": notes}
    report: dict[str, Any] = {
        "rows_in_training_files": len(splits.rows.train),
        "first_row": splits.rows.train[0].in_brief(),
    }
    from gen.models.devices import own_random_state, pick_device
    from gen.models.loading import load_tokenizer
    from gen.models.memory import reusing_freed_memory
    from gen.training.plan import Plan, fitted_task

    with own_random_state(), captured() as notes:
        task = fitted_task(splits)
        tokenizer = load_tokenizer(task.config.model, task.config)
        scored = splits.scored_items()
        try:
            plan = Plan(task, tokenizer, job, scored, is_dry_run=True)
            distinct = (ids for ids, _ in groupby(map(plan.objective.source_ids, plan.examples.all)))
            report["model_inputs"] = [tokenizer.decode(ids) for ids in islice(distinct, _SHOWN_INPUTS)]
            with reusing_freed_memory(pick_device(task.config.device)):
                planned = plan.schedule()
            resolved = planned.resolved
            report["estimate"] = planned.estimate and planned.estimate._asdict()
        except GenError as error:
            report["refused"] = str(error)
        train = splits.training_items()
    literal = LiteralTokenizer(tokenizer)
    report["choices"] = resolved.listed()
    known = {_input_key(item.row) for item in train}
    report["train"] = _described(task, train, literal)
    for name, items in scored.items():
        repeated = sum(_input_key(item.row) in known for item in items)
        report[name] = _described(task, items, literal) | {"also_in_train": repeated}
    return report | {"notes": list(dict.fromkeys([*(caution.message for caution in resolved.cautions), *notes]))}


def _described(task: AnyTask, items: Sequence[Item[Any]], tokenizer: LiteralTokenizer) -> dict[str, Any]:
    """Return the number of rows of a split, the token lengths of its fields, and its most common labels."""
    lengths: dict[str, list[int]] = {}
    labels = Counter[str]()
    for chunk in in_chunks(items, _ROWS_AT_ONCE):
        labels.update(label for item in chunk for label in item.row.gold_labels())
        values = [dict(item.row) | item.row.input_texts() for item in chunk]
        for field in (*task.input_fields, *task.row_type.gold_fields):
            texts = [one_line(row[field]) for row in values if isinstance(row[field], str)]
            lengths.setdefault(field, []).extend(map(len, tokenizer.encode(texts)))
    tokens = {field: _percentiles(field_lengths) for field, field_lengths in lengths.items() if field_lengths}
    return {"rows": len(items), "tokens": tokens, "labels": dict(labels.most_common(_SHOWN_LABELS))}


def _percentiles(lengths: Iterable[int]) -> dict[str, int]:
    median, p95, longest = map(round, np.percentile(list(lengths), [50, 95, 100]))
    return {"median": median, "p95": p95, "longest": longest}


def _input_key(row: Any) -> int:
    """Return a hash that is equal for rows with the same input."""
    return source_key(row.group_keys()[-1][0])
