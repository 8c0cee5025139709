"""Reads and writes the files of a run folder, and decides whether a training may write to it."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from gen.config.choices import Choice, Resolved
from gen.config.schema import Config
from gen.config.sources import RUN_MANIFEST, as_yaml, changed_keys, is_run
from gen.errors import GenError, writing
from gen.inference.folds_folder import FoldsFolder, enclosing_folds
from gen.inference.migrations import FORMAT_VERSION, Upgraded, unlisted_choices, upgraded_manifest
from gen.io.files import alone
from gen.io.output import beside, write_text
from gen.io.training_files import TrainingFiles
from gen.tasks.base import check_retrieval_is_possible
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.utils.digests import file_digest
from gen.utils.inputs import protect_input

_FIXED_BY_TRAINING = (
    "task",
    "model",
    "output",
    "data.train",
    "data.weights",
    "data.dev",
    "data.test",
    "data.hold_out",
    "retrieval.user_dictionary",
    "retrieval.corpus",
    "tokenizer.",
    "training.",
)
# An override can only turn these off, because the index holds the values of the fields that training named.
_RETRIEVAL_FILTERS = ("same", "earlier")
_MAY_CHANGE_ON_RESUMING = (
    "output",
    "trust_remote_code",
    "training.save_minutes",
    "retrieval.url",
    "retrieval.ca_file",
    "retrieval.ca_fingerprint",
    "retrieval.retry_seconds",
)
_RUN_FILE_SUFFIXES = (".json", ".yaml", ".md", ".log", ".safetensors", ".model", ".bin", ".py", ".spm")
_MODEL_FILES = (
    "config.json",
    "*.safetensors",
    "pytorch_model*.bin",
    "tokenizer*.json",
    "*.model",
    "*.spm",
    "vocab.*",
    "merges.txt",
)
Stage = Literal["untrained", "trained", "scored"]


class Origin(BaseModel):
    """Holds the digests of everything that a run and its scores depend on, apart from its config."""

    data_digest: str
    base_digest: str | None = None  # of the folder that `model` names
    test_digest: str | None = None


class Manifest(Upgraded, Origin):
    """Holds the content of `run.json`."""

    format_version: int
    finished: bool
    weights_digest: str | None = None  # of the weights that were scored
    reasons: dict[str, str] = {}  # for each key that the recipe chose


class RunFolder:
    """Gives access to the files of a run.

    The model and tokenizer are at the top level, so that `from_pretrained(folder)` opens them.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.index = self.path / "index"
        self.fitted = self.path / "fitted.json"
        self.metrics = self.path / "metrics.json"
        self.predictions = self.path / "predictions.jsonl"
        self.log = self.path / "train.log"
        self.checkpoints = self.path / "checkpoints"
        self.tuned = self.path / "tuned.json"
        self.review = self.path / "review.json"
        self._lock = self.path / "train.lock"
        self._manifest = self.path / RUN_MANIFEST

    def exists(self) -> bool:
        return is_run(self.path)

    def has_begun(self) -> bool:
        """Return whether the folder holds a finished run, or a checkpoint to resume from."""
        return self.exists() and self._is_worth_keeping(self.manifest())

    def as_begun(self, today: Resolved) -> Resolved:
        """Return the user's config with the choices that this training began with.

        Another machine or release may choose otherwise today, and that must not stop a training from resuming.
        """
        given = today.given
        stored = load_config(self.config)
        if type(stored) is not type(given):
            return today
        manifest = self.manifest()
        choices = {}
        for key, why in (unlisted_choices(manifest, today) | manifest.reasons).items():
            try:
                stored_choice = Choice(key, stored.value(key), why)
            except AttributeError as error:
                raise GenError(f"{self._manifest} is damaged. Copy the run again, or train a new one.") from error
            if not given.has_set(key):
                choices[key] = stored_choice
            elif key in today.choices:  # it completes the user's value, which may have changed
                choices[key] = today.choices[key]
        return Resolved(given, choices, today.cautions)

    def files(self) -> list[Path]:
        """Return the files that make up the run. The folder may also hold a user's outputs."""
        visible = (path for path in self.path.glob("*") if not path.name.startswith("."))
        top_level = (path for path in visible if path.suffix in _RUN_FILE_SUFFIXES)
        return [*top_level, *self.path.glob("vocab.txt"), self.predictions, *self.index.rglob("*")]

    def training_files(self) -> TrainingFiles:
        """Return the data files that the stored config names."""
        return TrainingFiles(self.path, load_config(self.config))

    def read_config(self, overrides: Iterable[str] = ()) -> Config:
        """Return the config of a finished run. Overrides may change only the settings that affect prediction."""
        self.check_finished()
        stored = load_config(self.config)
        # The stored encoding is that of the training files, and the run has its own copy of the others.
        unset = ("data.encoding", *stored.stored_files)
        config = load_config(self.config, [*(f"{key}=null" for key in unset), *overrides])
        restrictions = tuple(f"retrieval.{key}" for key in _RETRIEVAL_FILTERS if getattr(config.retrieval, key))
        restrictions += stored.fixed_keys
        changes = changed_keys(stored, config)
        if fixed := [key for key in changes if key.startswith(_FIXED_BY_TRAINING + restrictions)]:
            raise GenError(f"{', '.join(fixed)}: fixed by training. Remove the override, or give it to `gen train`.")
        for path in [*self.files(), *config.files_to_store()]:
            protect_input(path)
        if "retrieval.k" in changes:
            check_retrieval_is_possible(task_for(config))
        return config

    def weights_digest(self) -> str:
        """Return a digest of the model's config and weights."""
        return _digest([self.path / "config.json", *sorted(self.path.glob("*.safetensors"))])

    def check_finished(self) -> None:
        """Raise an error unless the folder holds a finished run with its model files."""
        if not self.exists():
            raise GenError(
                f"{self.path} is not a run: it has no run.json or export.json. "
                "Give the whole output folder of `gen train` or `gen export`."
            )
        if not self.manifest().finished:
            raise GenError(f"{self.path} has not finished training. Run `gen train` again to resume it.")
        if not ((self.path / "config.json").is_file() and any(self.path.glob("*.safetensors"))):
            raise GenError(f"{self.path} has lost its config.json or model.safetensors. Copy the whole run again.")

    @contextmanager
    def claimed(self, config: Config, origin: Origin, *, needs_predictions: bool) -> Iterator[Stage]:
        """Yield the stage that this job has reached. Unless it is done, the folder is locked against other jobs."""
        if self._stage(config, origin, needs_predictions) == "scored":
            yield "scored"
            return
        with alone(self.path, self._lock):
            yield self._stage(config, origin, needs_predictions)

    def writing(self) -> AbstractContextManager[None]:
        """Return a context that reports a failed write as an error with a remedy."""
        return writing(self.path, "Free some space, and run the same command again.")

    def _stage(self, config: Config, origin: Origin, needs_predictions: bool) -> Stage:
        """Return the stage that this job has reached. A folder with anything else worth keeping is refused."""
        if FoldsFolder(self.path).exists():
            count = len(FoldsFolder(self.path).runs())
            raise GenError(f"output {self.path} holds {count} folds. Add --folds {count}, or name another output.")
        if not self.exists():
            leftovers = {self._lock, beside(self._manifest, "partial")}
            if self.path.exists() and (self.path.is_file() or set(self.path.iterdir()) - leftovers):
                raise GenError(f"output {self.path} exists and is not a run. Name a new or empty folder.")
            return "untrained"
        if not self._is_worth_keeping(manifest := self.manifest()):
            return "untrained"
        if difference := self._difference(manifest, config, origin):
            run = "a finished run" if manifest.finished else "an interrupted run"
            if folds := enclosing_folds(self.path):
                raise GenError(
                    f"output {folds.path} holds folds that were trained with {difference}. Name another output, or "
                    f"delete the whole folder {folds.path} after copying any file in it that you have edited."
                )
            raise GenError(
                f"output {self.path} holds {run} with {difference}. Name another output, or delete that folder."
            )
        if not manifest.finished:
            return "untrained"
        is_scored = manifest.test_digest == origin.test_digest and (self.predictions.exists() or not needs_predictions)
        return "scored" if is_scored else "trained"

    def _is_worth_keeping(self, manifest: Manifest) -> bool:
        return manifest.finished or bool(self.last_checkpoint())

    def _difference(self, manifest: Manifest, config: Config, origin: Origin) -> str | None:
        """Describe how the stored run differs from this job, or return None if it is the same."""
        changes = [key for key in changed_keys(load_config(self.config), config) if key not in _MAY_CHANGE_ON_RESUMING]
        if changes:
            return f"other settings ({', '.join(changes)})"
        if manifest.data_digest != origin.data_digest:
            return "other data"
        if manifest.base_digest not in (None, origin.base_digest):
            return f"another base model: the files in {config.model} have changed"
        if manifest.finished:
            self.check_finished()
        if manifest.weights_digest and manifest.weights_digest != self.weights_digest():
            return "other weights than those that were scored"
        return None

    def start(self, resolved: Resolved, origin: Origin) -> None:
        """Write the manifest and the config of a new training. One that resumes has them already."""
        if self.last_checkpoint():
            return
        with self.writing():
            self._write_manifest(
                Manifest(**dict(origin), format_version=FORMAT_VERSION, finished=False, reasons=resolved.reasons())
            )
            self.save_config(resolved.config)
            self.tuned.unlink(missing_ok=True)
            self.review.unlink(missing_ok=True)

    def save_config(self, config: Config) -> None:
        write_text(self.config, as_yaml(config.model_dump(mode="json")))

    def read_metrics(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.metrics.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise GenError(f"{self.metrics} is lost or damaged. Copy the run again, or train a new one.") from error

    def save_metrics(self, metrics: Mapping[str, Any], card: str) -> None:
        """Write the model card and `metrics.json`."""
        write_text(self.path / "README.md", card)
        write_text(self.metrics, json.dumps(metrics, ensure_ascii=False, indent=2) + "\n")

    def finish(self, origin: Origin) -> None:
        """Mark the run as finished and scored, and delete its checkpoints."""
        scored = {"finished": True, "test_digest": origin.test_digest, "weights_digest": self.weights_digest()}
        self._write_manifest(self.manifest().model_copy(update=scored))
        self._remove_checkpoints()

    def last_checkpoint(self) -> Path | None:
        """Return the newest complete checkpoint.

        The Trainer writes its state file last, so a checkpoint is complete if that file is readable.
        """
        states = self.checkpoints.glob("checkpoint-*/trainer_state.json")
        steps = {step: state.parent for state in states if (step := _step(state))}
        return steps[max(steps)] if steps else None

    def _remove_checkpoints(self) -> None:
        """Delete the checkpoints. What else lies beside them was written for `report_to`, and is kept."""
        for checkpoint in self.checkpoints.glob("checkpoint-*"):
            shutil.rmtree(checkpoint, ignore_errors=True)
        with suppress(OSError):
            self.checkpoints.rmdir()

    def manifest(self) -> Manifest:
        """Return the content of `run.json`, in the current format."""
        try:
            fields = json.loads(self._manifest.read_bytes())
            # The version comes first: a newer manifest may have other fields.
            if fields["format_version"] > FORMAT_VERSION:
                raise GenError(
                    f"{self.path} has run format {fields['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade gen."
                )
            return Manifest.model_validate(upgraded_manifest(fields))
        except (ValueError, KeyError, TypeError) as error:
            raise GenError(f"{self._manifest} is damaged. Copy the run again, or train a new one.") from error

    def _write_manifest(self, manifest: Manifest) -> None:
        write_text(self._manifest, manifest.model_dump_json(indent=2) + "\n")


def protect_run_files(path: Path) -> None:
    """Keep the current command from writing over a file of a run, or of the folds that the path holds or is one of."""
    runs = [path] if is_run(path) else []
    folds = FoldsFolder(path) if FoldsFolder(path).exists() else enclosing_folds(path)
    files = folds.files() if folds else []
    if folds:
        runs += folds.path.glob("fold-*")
    for run in runs:
        files += RunFolder(run).files()
    for file in files:
        protect_input(file)


def base_digest(model: str) -> str | None:
    """Return a digest of the config, weights and tokenizer in a model's folder, or None for a hub name."""
    if not Path(model).is_dir():
        return None
    return _digest(sorted({path for pattern in _MODEL_FILES for path in Path(model).glob(pattern)}))


def _digest(paths: Iterable[Path]) -> str:
    return sha256(b"".join(map(file_digest, paths))).hexdigest()


def _step(state: Path) -> int | None:
    """Return the step in a checkpoint's state file, or None if the file is incomplete."""
    try:
        return int(json.loads(state.read_bytes())["global_step"])
    except json.JSONDecodeError:
        return None
