"""The table of tasks."""

from typing import Any

from gen.config.schema import Config
from gen.tasks.base import Task
from gen.tasks.ner import Ner
from gen.tasks.seq2seq import Seq2Seq

AnyTask = Task[Any, Any, Any]

TASKS: dict[str, type[AnyTask]] = {
    "seq2seq": Seq2Seq,
    "ner": Ner,
}


def task_for(config: Config) -> AnyTask:
    return TASKS[config.task](config)
