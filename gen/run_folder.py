"""What a run folder holds, and when training may write to it."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from gen.config.loading import RUN_MANIFEST, as_yaml, changed_keys, load_config
from gen.config.schema import Config
from gen.errors import GenError, writing
from gen.writing.locks import alone

FORMAT_VERSION = 1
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
    "training.",
)
_CAN_ONLY_BE_LIFTED = ("same", "earlier")  # the index holds the values of the fields that training named
_MAY_CHANGE_ON_RESUMING = (
    "output",
    "trust_remote_code",
    "retrieval.url",
    "retrieval.ca_file",
    "retrieval.retry_seconds",
)
_TUNED = TypeAdapter(dict[str, float])


class Manifest(BaseModel):
    format_version: int
    finished: bool
    data_digest: str


class RunFolder:
    """The model and tokenizer lie at the top, so `from_pretrained(folder)` opens a run."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.index = self.path / "index"
        self.metrics = self.path / "metrics.json"
        self.predictions = self.path / "predictions.jsonl"
        self.log = self.path / "train.log"
        self.checkpoints = self.path / "checkpoints"
        self._tuned = self.path / "tuned.json"
        self._lock = self.path / "train.lock"
        self._manifest = self.path / RUN_MANIFEST

    def exists(self) -> bool:
        return self._manifest.is_file()

    def read_config(self, overrides: Iterable[str] = ()) -> Config:
        """The settings of a finished run, with overrides of those that steer prediction."""
        self.check_finished()
        config = self.tuned_config(overrides)
        restrictions = tuple(f"retrieval.{key}" for key in _CAN_ONLY_BE_LIFTED if getattr(config.retrieval, key))
        changes = changed_keys(load_config(self.config), config)
        if fixed := [key for key in changes if key.startswith(_FIXED_BY_TRAINING + restrictions)]:
            raise GenError(f"{', '.join(fixed)}: fixed by training. Remove the override, or give it to `gen train`.")
        return config

    def tuned_config(self, overrides: Iterable[str] = ()) -> Config:
        """What dev settled is kept apart from the config, which must stay as it was given to be known again."""
        try:
            tuned = _TUNED.validate_json(self._tuned.read_bytes()) if self._tuned.exists() else {}
        except ValidationError as error:
            raise GenError(f"{self._tuned} is damaged. Copy the run again, or train a new one.") from error
        return load_config(self.config, [*(f"{key}={value}" for key, value in tuned.items()), *overrides])

    def weights_digest(self) -> str:
        digest = sha256()
        for path in [self.path / "config.json", *sorted(self.path.glob("*.safetensors"))]:
            with path.open("rb") as file:
                digest.update(file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def save_tuned(self, tuned: dict[str, float]) -> None:
        self._tuned.write_bytes(_TUNED.dump_json(tuned, indent=2) + b"\n")

    def check_finished(self) -> None:
        if not self.exists():
            raise GenError(f"{self.path} is not a run: it has no run.json. Give the output folder of `gen train`.")
        if not self._read_manifest().finished:
            raise GenError(f"{self.path} has not finished training. Run `gen train` again to resume it.")
        if not ((self.path / "config.json").is_file() and any(self.path.glob("*.safetensors"))):
            raise GenError(f"{self.path} has lost its config.json or model.safetensors. Copy the whole run again.")

    @contextmanager
    def claimed(self, config: Config, data_digest: str) -> Iterator[bool]:
        """Gives whether this very job is done. If it is not, no other job may write here meanwhile."""
        if self._holds_finished(config, data_digest):
            yield True
            return
        is_new = not self.path.exists()
        try:
            with alone(self.path, self._lock):
                yield self._holds_finished(config, data_digest)
        finally:
            if is_new:
                with suppress(OSError):  # unless the job stopped before it wrote anything
                    self.path.rmdir()

    def writing(self) -> AbstractContextManager[None]:
        return writing(self.path, "Free some space, and run the same command again.")

    def _holds_finished(self, config: Config, data_digest: str) -> bool:
        """A folder with anything else worth keeping is refused."""
        if not self.exists():
            own = {self._lock, self._manifest.with_suffix(".partial")}
            if self.path.exists() and (self.path.is_file() or set(self.path.iterdir()) - own):
                raise GenError(f"output {self.path} exists and is not a run. Name a new or empty folder.")
            return False
        manifest = self._read_manifest()
        if not manifest.finished and not self.last_checkpoint():
            return False
        changes = [key for key in changed_keys(load_config(self.config), config) if key not in _MAY_CHANGE_ON_RESUMING]
        if changes or manifest.data_digest != data_digest:
            run = "a finished run" if manifest.finished else "an interrupted run"
            difference = f"other settings ({', '.join(changes)})" if changes else "other data"
            raise GenError(
                f"output {self.path} holds {run} with {difference}. Name another output, or delete that folder."
            )
        return manifest.finished

    def start(self, config: Config, data_digest: str) -> None:
        if self.last_checkpoint():
            return
        with self.writing():
            self._write_manifest(Manifest(format_version=FORMAT_VERSION, finished=False, data_digest=data_digest))
            self.config.write_text(as_yaml(config.model_dump(mode="json")), encoding="utf-8")
            self._tuned.unlink(missing_ok=True)

    def finish(self, metrics: Mapping[str, Any], card: str) -> None:
        (self.path / "README.md").write_text(card, encoding="utf-8")
        self.metrics.write_text(json.dumps(metrics, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
        self._write_manifest(self._read_manifest().model_copy(update={"finished": True}))
        self._remove_checkpoints()

    def last_checkpoint(self) -> Path | None:
        """The newest whole one. The Trainer writes its state last, so a readable state means the rest is there."""
        states = self.checkpoints.glob("checkpoint-*/trainer_state.json")
        steps = {step: state.parent for state in states if (step := _step(state))}
        return steps[max(steps)] if steps else None

    def _remove_checkpoints(self) -> None:
        """What else lies beside them was written for `report_to`, and is kept."""
        for checkpoint in self.checkpoints.glob("checkpoint-*"):
            shutil.rmtree(checkpoint, ignore_errors=True)
        with suppress(OSError):
            self.checkpoints.rmdir()

    def _read_manifest(self) -> Manifest:
        try:
            fields = json.loads(self._manifest.read_bytes())
            # The version comes first: a newer manifest may have other fields.
            if fields["format_version"] > FORMAT_VERSION:
                raise GenError(
                    f"{self.path} has run format {fields['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade gen."
                )
            return Manifest.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise GenError(f"{self._manifest} is damaged. Copy the run again, or train a new one.") from error

    def _write_manifest(self, manifest: Manifest) -> None:
        partial = self._manifest.with_suffix(".partial")
        partial.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        partial.replace(self._manifest)


def _step(state: Path) -> int | None:
    try:
        return int(json.loads(state.read_bytes())["global_step"])
    except json.JSONDecodeError:
        return None
