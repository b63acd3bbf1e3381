"""Finds the packs that are installed beside verbfleet."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from verbfleet.errors import Misconfigured, VerbfleetError
from verbfleet.schemas.packs import GROUP, PackStatus

if TYPE_CHECKING:
    from verbfleet.workflow.pack import Pack

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InstalledPacks:
    loaded: Sequence["Pack"] = ()
    broken: Sequence[PackStatus] = field(default_factory=tuple)

    @property
    def statuses(self) -> tuple[PackStatus, ...]:
        return (*(pack.status for pack in self.loaded), *self.broken)

    @cached_property
    def provides(self) -> list[str]:
        """The `needs` of the jobs that this process can run."""
        return [need for pack in self.statuses for need in pack.provides]


@cache
def installed_packs() -> InstalledPacks:
    """Load each entry point. One that fails is named, and spares the rest."""
    loaded: dict[str, Any] = {}
    broken = []
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        from verbfleet.workflow.pack import Pack
        from verbfleet.workflow.steps import describe

        try:
            pack = point.load()
            if not isinstance(pack, Pack):
                raise Misconfigured(f"{point.value} is a {type(pack).__name__}, not a verbfleet.Pack")
            if loaded.get(pack.name, pack) is not pack:
                raise Misconfigured(f"another installed pack is called {pack.name!r} too")
            assert pack.manifest  # Building it checks each declaration.
            loaded[pack.name] = pack
        except (Exception, SystemExit) as error:
            cause = error.message if isinstance(error, VerbfleetError) else describe(error)
            broken.append(PackStatus(name=point.name, error=cause))
            log.warning("the pack %s (%s) did not load: %s", point.name, point.value, cause)
    return InstalledPacks(tuple(loaded.values()), tuple(broken))
