"""Finds a task by its name, among the built-in tasks and those that installed packages declare."""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points

from gen.config.schema import Config
from gen.errors import GenError
from gen.tasks.base import AnyTask, Task
from gen.tasks.classify.task import Classify
from gen.tasks.extract.task import Extract
from gen.tasks.match.task import Match
from gen.tasks.ner.task import Ner
from gen.tasks.qa.task import Qa
from gen.tasks.seq2seq.task import Seq2Seq

GROUP = "gen.tasks"
MATCHING_TASK = "match"
# `gen init` asks the last one first, so those that fit the most files come first.
_BUILT_IN: dict[str, type[AnyTask]] = {
    "seq2seq": Seq2Seq,
    "classify": Classify,
    "ner": Ner,
    "qa": Qa,
    "match": Match,
    "extract": Extract,
}


class _Registry(Mapping[str, type[AnyTask]]):
    """Maps names to task classes. A package's task is imported on first use, and cannot replace a built-in one."""

    def __getitem__(self, name: str) -> type[AnyTask]:
        if name in _BUILT_IN:
            return _BUILT_IN[name]
        declared = entry_points(group=GROUP)[name]
        try:
            task = declared.load()
        except Exception as error:
            raise GenError(
                f"task {name}: cannot import {declared.value} ({error!r}). Mend or remove its package."
            ) from error
        if not (isinstance(task, type) and issubclass(task, Task)):
            raise GenError(f"task {name}: {declared.value} is not a subclass of gen.tasks.Task. Mend its entry point.")
        return task

    def __contains__(self, name: object) -> bool:
        return name in _BUILT_IN or name in entry_points(group=GROUP).names

    def __iter__(self) -> Iterator[str]:
        return iter([*_BUILT_IN, *sorted(entry_points(group=GROUP).names - _BUILT_IN.keys())])

    def __len__(self) -> int:
        return sum(1 for _ in self)


TASKS = _Registry()


def task_for(config: Config) -> AnyTask:
    """Return the task that a config names, with nothing fitted or measured yet."""
    return TASKS[config.task].for_config(config)
