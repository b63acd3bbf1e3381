"""One caller's published recipes, schedules and webhooks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from verbfleet.engine.compiler.catalog import Catalog
from verbfleet.jobs.intake import Sender
from verbfleet.jobs.pipelines.apply import Applier
from verbfleet.jobs.pipelines.library import Library
from verbfleet.jobs.pipelines.schedules import Schedules
from verbfleet.jobs.pipelines.webhooks import Webhooks
from verbfleet.schemas.job import Role
from verbfleet.schemas.schedules import Change

if TYPE_CHECKING:
    from verbfleet.jobs.service import ServiceDependencies


class PipelineService:
    def __init__(
        self,
        fleet: "ServiceDependencies",
        sender: Sender,
        require: Callable[[Role, str], None],
        catalog: Callable[[], Catalog],
    ) -> None:
        self.library = Library(fleet, sender, require, catalog)
        self.schedules = Schedules(fleet, sender, require, catalog)
        self.webhooks = Webhooks(fleet, sender, require, catalog)
        self._applier = Applier(fleet, sender, require, catalog)

    def apply(self, given: Any) -> list[Change]:
        return self._applier.apply(given, self.library, self.schedules)
