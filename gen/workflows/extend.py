"""`gen extend`"""

from pathlib import Path

from gen.corpus.stored import extend_corpus
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.fitted import fitted_task, save_fitted
from gen.inference.run_folder import RunFolder
from gen.io.files import Files
from gen.io.records import Flags
from gen.tasks.base import Extends, Retrieves
from gen.utils.inputs import recording_inputs


@recording_inputs()
def extend(run: Path, input: Path, overrides: list[str], flags: Flags) -> dict[str, int]:
    folder = RunFolder(run)
    task = fitted_task(folder, folder.read_config(overrides))
    settings = task.config.retrieval
    if not isinstance(task, Retrieves):
        raise GenError(f"the task {task.config.task} does not retrieve, so {run} has no index to add to.")
    if settings.index:
        raise GenError(f"{run} searches your index {settings.index}, which gen never changes. Add the rows there.")
    with Files(flags) as files:
        reader = RowReader(task, files.side_file(run))
        rows = [task.document(row) for _, row in reader.input(input, gold=True)]
    added, total = extend_corpus(folder.index, task.config, rows)
    if isinstance(task, Extends) and not folder.is_of_version_1():
        save_fitted(task.extended(rows), folder.fitted)
    return {"added": added, "there_already": len(rows) - added, "rows": total}
