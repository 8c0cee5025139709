"""The table of tasks."""

from typing import Any

from gen.config.schema import Config
from gen.tasks.base import Task
from gen.tasks.match import Match
from gen.tasks.ner import Ner
from gen.tasks.qa import Qa
from gen.tasks.seq2seq import Seq2Seq

AnyTask = Task[Any, Any, Any]

TASKS: dict[str, type[AnyTask]] = {
    "seq2seq": Seq2Seq,
    "ner": Ner,
    "qa": Qa,
    "match": Match,
}


def task_for(config: Config) -> AnyTask:
    return TASKS[config.task](config)
