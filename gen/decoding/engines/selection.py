"""Picks the fastest engine that gives the same results as transformers."""

from typing import NamedTuple

from gen.decoding.engines.base import Engine, Operation, Unconvertible
from gen.decoding.engines.kinds import CTranslate2, EngineKind, EngineRequest, OnnxRuntime, Transformers
from gen.errors import GenError
from gen.models.backbone import Export, Precision
from gen.utils.console import log
from gen.utils.extras import install_command, is_installed, require

REFERENCE = Transformers()  # runs every model, also one that is in training
PORTABLE = OnnxRuntime()  # takes its place in an export
FASTER: list[EngineKind] = [CTranslate2(), PORTABLE]  # tried in this order


class EngineChoice(NamedTuple):
    engine: Engine
    name: str
    precision: Precision
    remark: str = ""  # why no faster engine is used


def choose(request: EngineRequest) -> EngineChoice:
    """Return the engine that `decoding.engine` names or, for `auto`, the first that is faster and able."""
    setting = request.config.decoding.engine
    export = request.backbone.export
    if export:
        _check_export_can_follow(request, export)
    remark = ""
    for kind in FASTER:
        is_asked_for = setting == kind.key
        if is_asked_for:
            require(kind.module, f"decoding.engine={kind.key}")
        if not request.backbone.saved or not (is_asked_for or (setting == "auto" and kind.is_faster(request))):
            continue
        obstacle = next(kind.obstacles(request), None)
        if obstacle and is_asked_for:
            raise GenError(f"{kind.name} {obstacle}. Set decoding.engine=auto and decoding.precision=auto.")
        if not is_installed(kind.module):
            remark += "" if obstacle else f" For more speed, run `{install_command(kind.module)}`."
        elif obstacle:
            remark += f" {kind.name} {obstacle}."
        elif choice := _built(kind, request, is_asked_for):
            return choice
    last = PORTABLE if export else REFERENCE
    engine, precision = last.build(request)
    return EngineChoice(engine, last.name, precision, remark)


def fallback(request: EngineRequest, operation: Operation) -> Engine:
    """Build the engine for an operation that the chosen one lacks. A run does not use int8 there, as it is untested."""
    config = request.config
    if request.backbone.export:
        engine, _ = PORTABLE.build(request)
        if operation not in engine.operations:
            model_type = request.backbone.traits.model_type
            raise GenError(f"{PORTABLE.name} does not run the task {config.task} with this {model_type} model.")
        return engine
    if config.decoding.precision == "int8":
        config = config.updated({"decoding.precision": "auto"})
    engine, _ = REFERENCE.build(request._replace(config=config, allows_int8=False))
    return engine


def _check_export_can_follow(request: EngineRequest, export: Export) -> None:
    """Refuse the settings that only a run can follow."""
    decoding = request.config.decoding
    remedy = "Remove the setting, or use the run that it was made from."
    if decoding.engine not in ("auto", *export.engines):
        raise GenError(f"decoding.engine={decoding.engine}: the export is for {' and '.join(export.engines)}. {remedy}")
    forbids_int8 = decoding.allow_int8 is False and export.precision == "int8"
    if forbids_int8 or decoding.precision not in ("auto", export.precision):
        setting = "allow_int8=false" if forbids_int8 else f"precision={decoding.precision}"
        raise GenError(f"decoding.{setting}: the export has its weights only in {export.precision}. {remedy}")
    if obstacle := next(PORTABLE.obstacles(request), None):
        raise GenError(f"an export runs on {PORTABLE.name}, which {obstacle}. {remedy}")


def _built(kind: EngineKind, request: EngineRequest, is_asked_for: bool) -> EngineChoice | None:
    try:
        engine, precision = kind.build(request)
    except Unconvertible as error:
        if is_asked_for:
            raise GenError(f"{kind.name} cannot be used: {error}. Upgrade it, or set decoding.engine=auto.") from error
        log.warning(f"{kind.name} is not used: {error}.")
        return None
    return EngineChoice(engine, kind.name, precision)
