"""`gen train`"""

import json
from pathlib import Path

from gen.config.loading import load_config
from gen.reading.bad_rows import BadRows
from gen.reading.reader import Reader
from gen.run_folder import RunFolder
from gen.tasks import task_for
from gen.tasks.base import Metrics


def train(path: Path, overrides: list[str], *, skip: bool) -> Metrics:
    config = load_config(path, overrides)

    from gen.training.pipeline import train_run

    with BadRows.beside(config.output, skip=skip) as bad_rows:
        train_run(Reader(task_for(config), bad_rows))
    metrics: Metrics = json.loads(RunFolder(config.output).metrics.read_bytes())
    return metrics
