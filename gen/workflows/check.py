"""`gen check`"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from gen.errors import GenError
from gen.io.records import Flags
from gen.models.coverage import Readability
from gen.tasks.base import AnyTask
from gen.tasks.loading import load_config
from gen.types import Item
from gen.utils.console import captured
from gen.utils.sequences import in_chunks
from gen.workflows.train import read_splits
from retrieval.neighbours import source_key
from templates.text.tokens import LiteralTokenizer, one_line

_SHOWN_INPUTS, _SHOWN_LABELS, _ROWS_AT_ONCE = 3, 100, 1024


def check(path: Path, overrides: list[str], flags: Flags) -> dict[str, Any]:
    """A report on the data. It has `refused`, with the reason, if training would stop at this data."""
    splits = read_splits(path, load_config(path, overrides), flags)
    report: dict[str, Any] = {
        "rows_in_training_files": len(splits.rows.train),
        "first_row": splits.rows.train[0].in_brief(),
    }

    from gen.decoding.generator import Generator
    from gen.models.loading import load_model, load_tokenizer
    from gen.training.examples import Examples, store_examples
    from gen.training.pipeline import resolved_config, trainable_task

    with captured() as notes:
        task = trainable_task(config := resolved_config(splits), splits)
        tokenizer = load_tokenizer(config.model, config)
        generator = Generator(load_model(config.model, tokenizer, config, config.training.dropout), tokenizer, config)
        objective, scored = task.objective(generator), splits.scored_items()
        try:
            examples = Examples(store_examples(splits, objective, generator, task), objective).all
            distinct = (ids for ids, _ in groupby(map(objective.source_ids, examples)))
            readability = Readability(generator.encoder.literal, config.model)
            for items in scored.values():
                readability.check(item.row.input_texts().values() for item in items)
            report["model_inputs"] = [tokenizer.decode(ids) for ids in islice(distinct, _SHOWN_INPUTS)]
        except GenError as error:
            report["refused"] = str(error)
        if dev := scored.get("dev"):
            list(objective.examples(dev, "dev"))
        train = splits.training_items()
    known = {_key(item.row) for item in train}
    report["train"] = _described(task, train, generator.encoder.literal)
    for name, items in scored.items():
        repeated = sum(_key(item.row) in known for item in items)
        report[name] = _described(task, items, generator.encoder.literal) | {"also_in_train": repeated}
    return report | {"notes": list(dict.fromkeys(notes))}


def _described(task: AnyTask, items: Sequence[Item[Any]], tokenizer: LiteralTokenizer) -> dict[str, Any]:
    lengths: dict[str, list[int]] = {}
    labels = Counter[str]()
    for chunk in in_chunks(items, _ROWS_AT_ONCE):
        labels.update(label for item in chunk for label in item.row.gold_labels())
        values = [dict(item.row) | item.row.input_texts() for item in chunk]
        for field in (*task.row_type.input_fields, *task.row_type.gold_fields):
            texts = [one_line(each[field]) for each in values if isinstance(each[field], str)]
            lengths.setdefault(field, []).extend(map(len, tokenizer.encode(texts)))
    tokens = {field: _spread(each) for field, each in lengths.items() if each}
    return {"rows": len(items), "tokens": tokens, "labels": dict(labels.most_common(_SHOWN_LABELS))}


def _spread(lengths: Iterable[int]) -> dict[str, int]:
    return dict(zip(("median", "p95", "longest"), map(round, np.percentile(list(lengths), [50, 95, 100])), strict=True))


def _key(row: Any) -> int:
    return source_key(row.group_keys()[-1][0])
