"""Finds a task by its name, among the built-in tasks and those that installed packages declare."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.metadata import entry_points

from gen.config.schema import Config
from gen.errors import GenError
from gen.tasks.base import AnyTask, Task

GROUP = "gen.tasks"
MATCHING_TASK = "match"
# `gen init` asks the last one first, so those that fit the most files come first.
# Each is the name of a class in `gen.tasks.NAME.task`. Importing them all would slow the start of every command.
_BUILT_IN = {
    "seq2seq": "Seq2Seq",
    "classify": "Classify",
    "ner": "Ner",
    "qa": "Qa",
    "match": "Match",
    "extract": "Extract",
}


class _Registry(Mapping[str, type[AnyTask]]):
    """Maps names to task classes. A task is imported on first use. A package's cannot replace a built-in one."""

    def __getitem__(self, name: str) -> type[AnyTask]:
        if name in _BUILT_IN:
            built_in: type[AnyTask] = getattr(import_module(f"gen.tasks.{name}.task"), _BUILT_IN[name])
            return built_in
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
