"""Guards the outputs of one command. None is written over an input, over a user's work, or by two jobs at once."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from gen.errors import GenError, InputConflictError, writing
from gen.io.annotations.conll import CONLL
from gen.io.formats import NOT_READ
from gen.io.labelled_pairs import check_has_no_labels
from gen.io.output import CONVERTERS, beside, has_content, is_unfinished
from gen.io.parallel import has_parallel_ending
from gen.io.parquet import write_parquet
from gen.io.records import STANDARD_STREAM, DataFile, Flags, ending, is_stream
from gen.io.side_file import SideFile
from gen.utils.digests import file_digest
from gen.utils.extras import require
from gen.utils.inputs import FileId, Inputs, file_id, input_id, protect_input, recording_inputs

_NOT_WRITTEN = {*NOT_READ, *CONLL.endings, ".xlsm", ".ann", ".arrow", ".feather"}
_WORKING_FILES = ("lock", "partial", "journal", "start")


class Files(ExitStack):
    """Claims the outputs of a command, and checks them against every file that is read in the block.

    A command does not list its inputs: readers register them (see `gen.utils.inputs`). A file that is both claimed
    and read is refused, in either order. Claims and their locks end with the block.

    Args:
        flags: The command's `--overwrite` and `--skip-bad-rows`.
        opened_before: Inputs that were recorded before the block, such as `ChosenRuns.inputs`.
        check_existing: Called with each output that exists, and with its role. It may raise `GenError` to refuse it.

    Example:
        with Files(flags) as files:
            with files.together():
                files.rows(output)
                bad_rows = files.side_file(output)
            rows = list(RowReader(task, bad_rows).input(path, gold=True))
            bad_rows.publish()
    """

    def __init__(
        self,
        flags: Flags,
        opened_before: Inputs | None = None,
        check_existing: Callable[[Path, str], None] | None = None,
    ) -> None:
        super().__init__()
        self._flags = flags
        self._opened_before = opened_before or Inputs()
        self._check_existing = check_existing
        self._inputs = Inputs()
        self._claimed = set[Path]()
        self._at_risk: dict[FileId, tuple[Path, str]] = {}  # existing files that writing would replace, with roles
        self._side_files: list[SideFile] = []
        self._reads_stream = False
        self._refusals: list[str] | None = None  # a list only inside `together`

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._inputs = stack.enter_context(recording_inputs(self._check_input))
            for path in self._opened_before.paths():
                protect_input(path)
            self.push(stack.pop_all())
        return self

    @contextmanager
    def together(self) -> Iterator[None]:
        """Collect the refusals of all claims in the block, and raise one error that lists every file in the way."""
        refusals = list[str]()
        self._refusals = refusals
        try:
            yield
        finally:
            self._refusals = None
        if len(refusals) > 1:
            raise GenError("\n  ".join([f"{len(refusals)} files are in the way:", *refusals]))
        if refusals:
            raise GenError(refusals[0])

    def rows(self, path: Path, *, role: str = "--output", may_exist: bool = False, is_text: bool = False) -> None:
        """Claim a file of rows, and refuse a name that promises another format than the one that is written.

        Args:
            path: The file, or `-` for stdout.
            role: The option that named it, for messages.
            may_exist: Whether an existing file is accepted without `--overwrite`, since the job resumes it.
            is_text: Whether the rows are written as CoNLL or as plain lines, which have endings of their own.
        """
        suffix = ending(path)
        remedy = "Use .jsonl, .csv, .xlsx or .parquet."
        if CONVERTERS.get(suffix) is write_parquet:
            require("pyarrow", f"{role} {path}")
        if suffix in _NOT_WRITTEN and not (is_text and suffix in CONLL.endings):
            self._refuse(f"{role} {path}: {suffix} files are not written. {remedy}")
        elif has_parallel_ending(DataFile(path)) and not (is_text or may_exist):
            self._refuse(f"{role} {path}: a {suffix} file is for lines of plain text, not for these rows. {remedy}")
        elif suffix in CONVERTERS and (path.suffix.lower() == ".gz" or is_stream(path)):
            self._refuse(f"{role} {path}: a {suffix} file is written whole, and compressed. Name a plain file.")
        else:
            self.claim(path, role, may_exist=may_exist, is_pairs=role == "--pairs")

    def report(self, path: Path | None) -> None:
        """Claim the HTML page of `--report`, if one is asked for."""
        if path == STANDARD_STREAM:
            self._refuse("--report cannot be stdout, which is for the results. Name a file.")
        elif path:
            self.claim(path, "--report")

    def side_file(self, output: Path) -> SideFile:
        """Return the handler of bad rows. Skipped rows go beside the output, or for a stream to `bad-rows.jsonl`."""
        path = Path("bad-rows.jsonl") if is_stream(output) else Path(f"{output}.bad-rows.jsonl")
        overwrite, skips = self._flags
        describes_output = output.resolve() in self._claimed  # and so is replaced when the output is
        if skips:
            self.claim(path, "the side file", may_exist=True)
            is_resumed = is_unfinished(output) or is_unfinished(beside(output, "rows"))
            replaces = overwrite or (describes_output and is_resumed)
        else:
            replaces = overwrite and describes_output
        side_file = SideFile(path, self._inputs, skips=skips, replaces=replaces)
        if self._refusals and has_content(path) and (skips or describes_output) and not replaces:
            self._refuse(f"the side file {path} already exists, and --overwrite replaces it too.")
        elif self._reads_stream:
            side_file.expect_stream()
        self._side_files.append(side_file)
        return self.enter_context(side_file)

    def not_read(self, path: Path, role: str) -> None:
        """Refuse an output that has been read so far. This is for a file in a folder that has a lock of its own."""
        try:
            self._check_not_read(path, role)
        except GenError as error:
            self._refuse(str(error))

    def claim(self, path: Path, role: str, *, may_exist: bool = False, is_pairs: bool = False) -> None:
        """Lock an output, or refuse it if writing there would lose something.

        Args:
            path: The file. A stream needs no claim, and is ignored.
            role: The option that named it, for messages.
            may_exist: Whether an existing file is accepted without `--overwrite`.
            is_pairs: Whether the output is for labelling. It may then replace only pairs that nobody has labelled.
        """
        if is_stream(path):
            return
        try:
            self._lock(path, role)
            check_has_no_labels(path, role, must_be_pairs=is_pairs)
            if self._check_existing and has_content(path):
                self._check_existing(path, role)
            if has_content(path) and not (self._flags.overwrite or may_exist):
                raise GenError(f"{role} {path} already exists. Name another file, or add --overwrite.")
        except GenError as error:
            self._refuse(str(error))

    def _lock(self, path: Path, role: str) -> None:
        if path.is_dir():
            raise GenError(f"{role} {path} is a folder. Name a file.")
        self._check_not_read(path, role)
        if path.resolve() in self._claimed:
            raise GenError(f"{role} {path} is written for something else too. Name another file.")
        lock_file = beside(path, "lock")
        if has_content(lock_file):  # our locks are empty, and taking one would erase this file
            raise GenError(f"{role} {path} needs the name {lock_file} for its lock. Rename that file.")
        self.enter_context(alone(path, lock_file))
        self._claimed.add(path.resolve())
        for written in _with_working_files(path):
            if identity := file_id(written):
                self._at_risk[identity] = (written, role)

    def _refuse(self, message: str) -> None:
        if self._refusals is None:
            raise GenError(message)
        self._refusals.append(message)

    def _check_not_read(self, path: Path, role: str) -> None:
        for written in _with_working_files(path):
            if written in self._inputs:
                raise _also_an_input(written, role)

    def _check_input(self, path: Path, is_opened: bool) -> None:
        """Refuse an input that the command also writes, or that another job has not finished writing."""
        identity = input_id(path)
        if identity and identity in self._at_risk:
            written, role = self._at_risk[identity]
            if file_id(written) == identity:
                raise _also_an_input(written, role)
        if identity and identity == file_id(sys.stdout):
            raise InputConflictError("stdout is redirected to a file that is also an input. Name another file.")
        if is_opened and is_unfinished(path):
            raise InputConflictError(
                f"{path} is the output of a job that has not finished. Run that command again to finish it or, "
                f"to use the rows that it has, delete {beside(path, 'journal')}."
            )
        if is_opened and is_stream(path) and not self._reads_stream:
            for side_file in self._side_files:
                side_file.expect_stream()
            self._reads_stream = True


def _with_working_files(path: Path) -> list[Path]:
    """Return an output and the hidden files that are used while it is written."""
    spool = beside(path, "rows")
    return [path, spool, *(beside(file, kind) for file in (path, spool) for kind in _WORKING_FILES)]


def _also_an_input(path: Path, role: str) -> InputConflictError:
    return InputConflictError(f"{role} {path} is also an input. Name another file, or rename the input.")


@contextmanager
def alone(output: Path, lock_file: Path) -> Iterator[None]:
    """Lock an output. The system frees the lock when its process dies, so a killed job leaves none behind."""
    lock = FileLock(lock_file, timeout=0)
    new_folders = [folder for folder in lock_file.parents if not folder.exists()]
    with writing(output, "Name another output."):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise GenError(f"another job is writing to {output}. Wait for it, or name another output.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file
            lock_file.unlink()
        lock.release()
        with suppress(OSError):  # the folders are empty only if the job stopped before it wrote anything
            for folder in new_folders:
                folder.rmdir()


def file_digests(paths: Iterable[Path]) -> list[str]:
    """Return the SHA-256 digest of each file, in hexadecimal."""
    try:
        return [file_digest(path).hex() for path in paths]
    except OSError as error:
        raise GenError(f"cannot read {error.filename}: {error.strerror}.") from error
