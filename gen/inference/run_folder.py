"""What a run folder holds, and when training may write to it."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from hashlib import file_digest, sha256
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, StrictBool, TypeAdapter, ValidationError

from gen.config.schema import Config, Section
from gen.config.sources import RUN_MANIFEST, as_yaml, changed_keys, is_run
from gen.errors import GenError, writing
from gen.io.files import alone
from gen.io.output import beside, write_text
from gen.tasks.loading import load_config
from gen.utils.inputs import protect_input

FORMAT_VERSION = 2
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
_CAN_ONLY_BE_LIFTED = ("same", "earlier")  # the index holds the values of the fields that training named
_MAY_CHANGE_ON_RESUMING = (
    "output",
    "trust_remote_code",
    "training.save_minutes",
    "retrieval.url",
    "retrieval.ca_file",
    "retrieval.ca_fingerprint",
    "retrieval.retry_seconds",
)
_CHOSEN_IN_VERSION_1 = ("training.learning_rate", "training.decoder_learning_rate", "training.freeze_embeddings")
_OWN_ENDINGS = (".json", ".yaml", ".md", ".log", ".safetensors", ".model", ".bin", ".py", ".spm")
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
_TUNED = TypeAdapter(dict[str, StrictBool | float])


class Origin(BaseModel):
    """Digests of all that a run and its scores come from, beside its config. Version 1 has only the first."""

    data_digest: str
    base_digest: str | None = None  # of the folder that `model` names
    test_digest: str | None = None


class Manifest(Origin):
    format_version: int
    finished: bool
    weights_digest: str | None = None  # of the weights that were scored
    reasons: dict[str, str] = {}  # for each key that the recipe chose


class RunFolder:
    """The files of a run. The model and tokenizer lie at the top, so `from_pretrained(folder)` opens it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.index = self.path / "index"
        self.fitted = self.path / "fitted.json"
        self.metrics = self.path / "metrics.json"
        self.predictions = self.path / "predictions.jsonl"
        self.log = self.path / "train.log"
        self.checkpoints = self.path / "checkpoints"
        self._tuned = self.path / "tuned.json"
        self._lock = self.path / "train.lock"
        self._manifest = self.path / RUN_MANIFEST

    def exists(self) -> bool:
        return is_run(self.path)

    def is_of_version_1(self) -> bool:
        manifest = self._read_manifest() if self.exists() else None
        return bool(manifest and manifest.format_version == 1 and self._is_worth_keeping(manifest))

    def read_choices(self, config_type: type[Config]) -> dict[str, tuple[Any, str]] | None:
        """The values and reasons of what was chosen for the training that has begun here, if one has."""
        if not (self.exists() and self._is_worth_keeping(manifest := self._read_manifest())):
            return None
        if type(stored := load_config(self.config)) is not config_type:
            return {}
        reasons = dict.fromkeys(_CHOSEN_IN_VERSION_1, "as begun") if manifest.format_version == 1 else manifest.reasons
        try:
            return {key: (attrgetter(key)(stored), why) for key, why in reasons.items()}
        except AttributeError as error:
            raise GenError(f"{self._manifest} is damaged. Copy the run again, or train a new one.") from error

    def files(self) -> list[Path]:
        """The files that make up the run. A user's outputs may lie beside them."""
        own = (path for path in self.path.glob("*") if path.suffix in _OWN_ENDINGS and not path.name.startswith("."))
        return [*own, *self.path.glob("vocab.txt"), self.predictions, *self.index.rglob("*")]

    def read_config(self, overrides: Iterable[str] = ()) -> Config:
        """The settings of a finished run, with overrides of those that steer prediction."""
        self.check_finished()
        stored = load_config(self.config)
        # The stored encoding is that of the training files, and the run has its own copy of the others.
        unset = ("data.encoding", *stored.stored_files)
        config = self.tuned_config([*(f"{key}=null" for key in unset), *overrides])
        restrictions = tuple(f"retrieval.{key}" for key in _CAN_ONLY_BE_LIFTED if getattr(config.retrieval, key))
        changes = changed_keys(stored, config)
        if fixed := [key for key in changes if key.startswith(_FIXED_BY_TRAINING + restrictions)]:
            raise GenError(f"{', '.join(fixed)}: fixed by training. Remove the override, or give it to `gen train`.")
        for path in [*self.files(), *config.files_to_store()]:
            protect_input(path)
        return config

    def tuned_config(self, overrides: Iterable[str] = ()) -> Config:
        """The config with what dev settled. That is stored apart, so that the given config is known again."""
        try:
            tuned = _TUNED.validate_json(self._tuned.read_bytes()) if self._tuned.exists() else {}
        except ValidationError as error:
            raise GenError(f"{self._tuned} is damaged. Copy the run again, or train a new one.") from error
        return load_config(self.config, [*(f"{key}={value}" for key, value in tuned.items()), *overrides])

    def weights_digest(self) -> str:
        return _digest([self.path / "config.json", *sorted(self.path.glob("*.safetensors"))])

    def save_tuned(self, tuned: dict[str, float]) -> None:
        self._tuned.write_bytes(_TUNED.dump_json(tuned, indent=2) + b"\n")

    def check_finished(self) -> None:
        if not self.exists():
            raise GenError(f"{self.path} is not a run: it has no run.json. Give the output folder of `gen train`.")
        if not self._read_manifest().finished:
            raise GenError(f"{self.path} has not finished training. Run `gen train` again to resume it.")
        if not ((self.path / "config.json").is_file() and any(self.path.glob("*.safetensors"))):
            raise GenError(f"{self.path} has lost its config.json or model.safetensors. Copy the whole run again.")

    def as_begun(self, given: Config, resolved: Config) -> Config:
        """The config to train with. A run of version 1 keeps its defaults, where the data now decides."""
        if not (self.is_of_version_1() and type(stored := load_config(self.config)) is type(given)):
            return resolved
        for name, section in given:
            if isinstance(section, Section):
                kept = {key: value for key, value in section if getattr(getattr(stored, name), key) == value}
                resolved = resolved.with_values(name, **kept)
        return resolved

    @contextmanager
    def claimed(self, config: Config, origin: Origin, *, needs_predictions: bool) -> Iterator[Stage]:
        """Gives how far this very job has come. Unless it is done, no other job may write here meanwhile."""
        if self._stage(config, origin, needs_predictions) == "scored":
            yield "scored"
            return
        with alone(self.path, self._lock):
            yield self._stage(config, origin, needs_predictions)

    def writing(self) -> AbstractContextManager[None]:
        return writing(self.path, "Free some space, and run the same command again.")

    def _stage(self, config: Config, origin: Origin, needs_predictions: bool) -> Stage:
        """How far this job has come here. A folder with anything else worth keeping is refused."""
        if not self.exists():
            own = {self._lock, beside(self._manifest, "partial")}
            if self.path.exists() and (self.path.is_file() or set(self.path.iterdir()) - own):
                raise GenError(f"output {self.path} exists and is not a run. Name a new or empty folder.")
            return "untrained"
        if not self._is_worth_keeping(manifest := self._read_manifest()):
            return "untrained"
        if difference := self._difference(manifest, config, origin):
            run = "a finished run" if manifest.finished else "an interrupted run"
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

    def start(self, config: Config, origin: Origin, reasons: dict[str, str]) -> None:
        if self.last_checkpoint():
            return
        with self.writing():
            self._write_manifest(
                Manifest(**dict(origin), format_version=FORMAT_VERSION, finished=False, reasons=reasons)
            )
            self.save_config(config)
            self._tuned.unlink(missing_ok=True)

    def save_config(self, config: Config) -> None:
        write_text(self.config, as_yaml(config.model_dump(mode="json")))

    def read_metrics(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.metrics.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise GenError(f"{self.metrics} is lost or damaged. Copy the run again, or train a new one.") from error

    def save_metrics(self, metrics: Mapping[str, Any], card: str) -> None:
        write_text(self.path / "README.md", card)
        write_text(self.metrics, json.dumps(metrics, ensure_ascii=False, indent=2) + "\n")

    def finish(self, origin: Origin) -> None:
        scored = {"finished": True, "test_digest": origin.test_digest, "weights_digest": self.weights_digest()}
        self._write_manifest(self._read_manifest().model_copy(update=scored))
        self._remove_checkpoints()

    def last_checkpoint(self) -> Path | None:
        """The newest whole checkpoint. The Trainer writes its state last, so a readable one means all is there."""
        states = self.checkpoints.glob("checkpoint-*/trainer_state.json")
        steps = {step: state.parent for state in states if (step := _step(state))}
        return steps[max(steps)] if steps else None

    def _remove_checkpoints(self) -> None:
        """Delete the checkpoints. What else lies beside them was written for `report_to`, and is kept."""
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
        write_text(self._manifest, manifest.model_dump_json(indent=2) + "\n")


def base_digest(model: str) -> str | None:
    """A digest of the config, weights and tokenizer in a model's folder. None for a hub name."""
    if not Path(model).is_dir():
        return None
    return _digest(sorted({path for pattern in _MODEL_FILES for path in Path(model).glob(pattern)}))


def _digest(paths: Iterable[Path]) -> str:
    states = ((path.absolute(), path.stat()) for path in paths)
    digests = (
        _file_digest(path, each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in states
    )
    return sha256(b"".join(digests)).hexdigest()


@lru_cache
def _file_digest(path: Path, *_: int) -> bytes:
    """A job asks several times, and weights take a second to read."""
    with path.open("rb") as file:
        return file_digest(file, "sha256").digest()


def _step(state: Path) -> int | None:
    try:
        return int(json.loads(state.read_bytes())["global_step"])
    except json.JSONDecodeError:
        return None
