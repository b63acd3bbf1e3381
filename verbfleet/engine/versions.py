"""Everything besides a recipe and its inputs that could change a result."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata

from verbfleet.engine.compiler.installed import InstalledCode
from verbfleet.schemas.canonical import digest


@cache
def platform_versions() -> Mapping[str, str]:
    names = ("polars", "tzdata", "fastexcel", "duckdb", "charset-normalizer", "regex")
    libraries = {library: metadata.version(library) for library in names}
    return {"python": platform.python_version(), **libraries, "architecture": platform.machine()}


@cache
def engine() -> Mapping[str, str]:
    """As a receipt names it. The code is measured, not read from the pins."""
    return {"code": InstalledCode.measure().sha256, **platform_versions()}


@cache
def engine_digest() -> str:
    return digest(engine())


@cache
def environment() -> dict[str, str]:
    return {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
