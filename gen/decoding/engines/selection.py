"""Picks the fastest engine that gives the same results as transformers."""

from typing import NamedTuple

from gen.decoding.engines.base import Engine, Unconvertible
from gen.decoding.engines.kinds import CTranslate2, EngineKind, EngineRequest, Transformers
from gen.errors import GenError
from gen.models.backbone import Precision
from gen.utils.console import log
from gen.utils.extras import install_command, is_installed, require

REFERENCE = Transformers()  # runs every model, also one that is in training
FASTER: list[EngineKind] = [CTranslate2()]  # tried in this order


class EngineChoice(NamedTuple):
    engine: Engine
    name: str
    precision: Precision
    remark: str = ""  # why no faster engine is used


def choose(request: EngineRequest) -> EngineChoice:
    """Return the engine that `decoding.engine` names or, for `auto`, the first that is faster and able."""
    setting = request.config.decoding.engine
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
    engine, precision = REFERENCE.build(request)
    return EngineChoice(engine, REFERENCE.name, precision, remark)


def _built(kind: EngineKind, request: EngineRequest, is_asked_for: bool) -> EngineChoice | None:
    try:
        engine, precision = kind.build(request)
    except Unconvertible as error:
        if is_asked_for:
            raise GenError(f"{kind.name} cannot be used: {error}. Upgrade it, or set decoding.engine=auto.") from error
        log.warning(f"{kind.name} is not used: {error}.")
        return None
    return EngineChoice(engine, kind.name, precision)
