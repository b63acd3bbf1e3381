"""Everything besides a recipe and its inputs that could change a result."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata

from verbfleet.engine.compiler.installed import InstalledCode
from verbfleet.schemas.canonical import digest


@cache
def engine() -> Mapping[str, str]:
    """The code is measured, not read from the pins, and covers every helper that a node could call."""
    return {
        "code": InstalledCode.measure().sha256,
        "python": platform.python_version(),
        **{library: metadata.version(library) for library in ("polars", "tzdata", "fastexcel")},
        "architecture": platform.machine(),
    }


@cache
def engine_digest() -> str:
    return digest(engine())


@cache
def environment() -> dict[str, str]:
    return {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
