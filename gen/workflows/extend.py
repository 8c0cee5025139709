"""`gen extend`"""

from pathlib import Path

from gen.corpus.stored import extend_corpus
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.export_folder import ExportFolder
from gen.inference.run_folder import RunFolder
from gen.inference.stored_task import save_fitted, stored_task
from gen.io.files import Files
from gen.io.records import Flags
from gen.tasks.base import Retrieves, Task
from gen.utils.inputs import recording_inputs


@recording_inputs()
def extend(run: Path, input: Path, overrides: list[str], flags: Flags) -> dict[str, int]:
    """Add rows to those that a run retrieves from, and return how many were added."""
    if ExportFolder(run).exists():
        raise GenError(f"{run} is an export, which cannot be changed. Extend its run, and export that again.")
    folder = RunFolder(run)
    task = stored_task(folder, folder.read_config(overrides))
    settings = task.config.retrieval
    if not isinstance(task, Retrieves):
        raise GenError(f"the task {task.config.task} does not retrieve, so {run} has no index to add to.")
    if not settings.k:
        raise GenError(
            f"{run} has retrieval.k=0, so it would never use these rows. To learn from them, add them to data.train "
            "and train again. To retrieve from them with this model, give retrieval.k=3 here and when you predict."
        )
    if settings.index:
        raise GenError(f"{run} searches your index {settings.index}, which gen never changes. Add the rows there.")
    with Files(flags) as files:
        reader = RowReader(task, files.side_file(run))
        rows = [task.document(row) for _, row in reader.input(input, gold=True)]
    added, total = extend_corpus(folder.index, task.config, rows)
    if task.implements(Task.extended):
        save_fitted(task.extended(rows), folder)
    return {"added": added, "there_already": len(rows) - added, "rows": total}
