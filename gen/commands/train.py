"""`gen train`"""

import json
from pathlib import Path

from gen.config.loading import load_config
from gen.run_folder import RunFolder
from gen.tasks.base import Metrics


def train(path: Path, overrides: list[str]) -> Metrics:
    config = load_config(path, overrides)

    from gen.training.pipeline import train_run

    train_run(config)
    metrics: Metrics = json.loads(RunFolder(config.output).metrics.read_bytes())
    return metrics
