"""`gen extend`"""

from pathlib import Path

from gen.errors import GenError
from gen.reading.reader import Reader
from gen.retrieving.stored import extend_corpus
from gen.run_folder import RunFolder
from gen.tasks import task_for
from gen.writing.files import Files


def extend(run: Path, input: Path, overrides: list[str], *, overwrite: bool, skip: bool) -> dict[str, int]:
    folder = RunFolder(run)
    task = task_for(folder.read_config(overrides))
    settings = task.config.retrieval
    if not task.retrieves():
        raise GenError(f"the task {task.config.task} does not retrieve, so {run} has no index to add to.")
    if settings.index:
        raise GenError(f"{run} searches your index {settings.index}, which gen never changes. Add the rows there.")
    with Files([input, *folder.files()], overwrite=overwrite) as files:
        reader = Reader(task, files.side_file(run, skip=skip))
        rows = [task.document(row) for _, row in reader.input(input, gold=True)]
    added, total = extend_corpus(folder.index, task.config, rows)
    return {"added": added, "there_already": len(rows) - added, "rows": total}
