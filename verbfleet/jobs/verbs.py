"""Every verb that a fleet knows: built-in ones, and those of packs here or on its workers."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from verbfleet.errors import NotFound
from verbfleet.jobs.intake import unknown_verb
from verbfleet.jobs.packs import InstalledPacks, installed_packs
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import Role
from verbfleet.schemas.packs import PackManifest, PackStatus, VerbInfo
from verbfleet.store.store import Store

if TYPE_CHECKING:
    from verbfleet.workflow.verb import Verb


class Verbs:
    """Packs are imported only when one is needed, so a slow import delays no built-in verb."""

    def __init__(
        self,
        store: Store,
        builtin: "Mapping[str, Verb[Any]] | None",
        packs: InstalledPacks | None,
        *,
        brokered: bool,
    ) -> None:
        self._store = store
        self._builtin = builtin
        self._packs = packs
        self._brokered = brokered

    @cached_property
    def builtin(self) -> "Mapping[str, Verb[Any]]":
        if self._builtin is not None:
            return self._builtin
        from verbfleet.verbs.registry import VERBS

        return VERBS

    @cached_property
    def packs(self) -> InstalledPacks:
        return self._packs or installed_packs()

    @cached_property
    def runnable(self) -> "Mapping[str, Verb[Any]]":
        """The verbs whose code this process has."""
        return {
            **self.builtin,
            **{name: verb for pack in self.packs.loaded for name, verb in pack.verbs.items()},
        }

    def get(self, name: str) -> "Verb[Any] | None":
        return self.builtin.get(name) or self.runnable.get(name)

    def manifests(self) -> list[PackManifest]:
        """Each version of each pack. Where two describe one verb, the later counts."""
        own = [pack.manifest for pack in self.packs.loaded]
        return [*own, *self._store.packs.registered()] if self._brokered else own

    def of_packs(self) -> dict[str, VerbInfo]:
        return {verb.name: verb for manifest in self.manifests() for verb in manifest.verbs}

    def recipes(self) -> dict[str, JsonObject]:
        """By `pack.id`. Of a pack that this process has, its own version's."""
        manifests = [*self.manifests(), *(pack.manifest for pack in self.packs.loaded)]
        return {f"{each.name}.{name}": recipe for each in manifests for name, recipe in each.recipes.items()}

    def registered_nodes(self) -> list[Contract]:
        """Those of the workers' packs."""
        return [Contract.from_json(node) for manifest in self.manifests() for node in manifest.nodes]

    def all(self) -> list[VerbInfo]:
        return [*(verb.info for verb in self.builtin.values()), *self.of_packs().values()]

    def require(self, name: str) -> None:
        if self.get(name) is None and name not in (known := self.of_packs()):
            for pack in self._broken():
                if name.startswith(f"{pack.name}."):
                    raise NotFound(f"the pack {pack.name} did not load: {pack.error}", code="verb_not_found")
            raise unknown_verb(name, [*self.builtin, *known])

    def other_version(self, name: str) -> str | None:
        """The last started `pack@version` that has this verb, unless it is this process's."""
        having = [each for each in self.manifests() if any(verb.name == name for verb in each.verbs)]
        wanted = [f"{each.name}@{each.version}" for each in having]
        if self.get(name) is not None:  # It could run here, so it must not wait for a worker that is gone.
            alive = {
                need
                for worker in self._store.workers.alive()
                for pack in worker.packs
                for need in pack.provides
            }
            wanted = [need for need in wanted if need in alive]
        return wanted[-1] if wanted and wanted[-1] not in self.packs.provides else None

    def role_for(self, name: str, request: JsonObject) -> Role:
        if name in self.builtin:
            return self.builtin[name].role_for(request)
        found = self.of_packs().get(name)
        return found.role if found else "submit"

    def _broken(self) -> list[PackStatus]:
        workers = self._store.workers.alive() if self._brokered else []
        return [*self.packs.broken, *(pack for worker in workers for pack in worker.packs if pack.error)]
