"""The long-lived things that verbs work with. Each worker slot has its own, and runs one job at a time."""

import json
import logging
import platform
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from verbfleet.engine.cache.base import Cache
from verbfleet.engine.compiler.catalog import Catalog, builtin_catalog, pins
from verbfleet.engine.compiler.installed import InstalledCode
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.verification import Verification, verify_installation
from verbfleet.engine.versions import engine_digest
from verbfleet.errors import Misconfigured, Refusal
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.canonical import digest
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import DEFAULT_SCOPE
from verbfleet.schemas.packs import PackManifest, PackStatus
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.adoptions import Adoptions, Change
from verbfleet.store.database.connection import Database
from verbfleet.store.database.metadata import FleetMetadata
from verbfleet.store.database.nouns import Nouns
from verbfleet.workflow.pack_nodes import NodeSource, PackNodes, read_nodes

if TYPE_CHECKING:
    from verbfleet.workflow.pack import Pack

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class WorkerResources:
    settings: Settings
    database: Database
    nouns: Nouns
    metadata: FleetMetadata
    blobs: Blobs
    cache: Cache
    packs: Callable[[], Sequence["Pack"]] = tuple
    _verification: Verification | None = field(default=None, init=False)
    _catalogs: dict[str, tuple[Change, Catalog]] = field(default_factory=dict, init=False)

    @cached_property
    def sandbox(self) -> Sandbox:
        return self._sandbox_within(self.settings)

    @property
    def sandbox_level(self) -> str:
        return self.verification.sandbox_level

    @property
    def node_ids(self) -> list[str]:
        """The nodes that every scope has on this worker."""
        return list(self._installed_catalog)

    def catalog(self, scope: str, latest: int | None = None, as_of: int | None = None) -> Catalog:
        """Reads the changes since this process last looked, unless the scope's `latest` is none."""
        if latest == 0:
            self._catalogs.pop(scope, None)
            return self._installed_catalog
        last, catalog = self._catalogs.pop(scope, None) or (None, self._installed_catalog)
        changes = Adoptions(self.database).history(scope, after=last.seq - 1 if last else 0)
        if last and changes[:1] != [last]:  # The scope was erased, and its history began again.
            return self.catalog(scope, latest, as_of)
        if new := changes[1:] if last else changes:
            last, catalog = new[-1], catalog.including(change.contract for change in new)
        if last:
            self._catalogs[scope] = last, catalog
        seen = last.seq if last else 0
        if as_of is None or as_of == seen:
            return catalog
        return self._installed_catalog.including(Adoptions(self.database).as_of(scope, as_of))

    @property
    def verification(self) -> Verification:
        """This process's report; else the stored one for the same code on the same system; else a new one."""
        if self._verification is None and (stored := self.metadata.get(_verification_key())):
            self._verification = Verification(**json.loads(stored))
        return self._verification or self.verify()

    def verify(self, pulse: Callable[[], None] = lambda: None) -> Verification:
        # Verify under the default limits: sound code could fail an operator's tight ones.
        defaults = Settings.model_construct()
        sandbox = self._sandbox_within(defaults)
        try:
            found = verify_installation(
                RunContext(DEFAULT_SCOPE, "", defaults, sandbox, self.blobs, pulse, lambda _: None)
            )
        finally:
            sandbox.close()
        if not found.faults:
            self._verification = found
            self.metadata.set(_verification_key(), json.dumps(asdict(found)))
        return found

    @cached_property
    def pack_nodes(self) -> dict[str, PackNodes]:
        """By pack. The contracts are stored by the code's digest, which spares later processes a sandbox."""
        found = {}
        for pack in self.packs():
            if source := pack.node_source:
                stored = self.metadata.get(_nodes_key(source))
                contracts = stored and [Contract.from_json(node) for node in json.loads(stored)]
                found[pack.name] = PackNodes(contracts) if contracts else self.test_pack_nodes(source)
        return found

    def test_pack_nodes(self, source: NodeSource) -> PackNodes:
        defaults = Settings.model_construct()
        with closing(self._sandbox_within(defaults)) as sandbox:
            try:
                contracts = read_nodes(source, sandbox, defaults)
            except Refusal as refusal:
                log.warning("the nodes of the pack %s did not load: %s", source.code.name, refusal.message)
                return PackNodes([], refusal.message)
        self.metadata.set(_nodes_key(source), json.dumps([contract.to_json() for contract in contracts]))
        return PackNodes(contracts)

    def status_of(self, pack: "Pack") -> PackStatus:
        nodes = self.pack_nodes.get(pack.name, PackNodes([]))
        found = {"nodes": [contract.node_id for contract in nodes.contracts], "nodes_error": nodes.error}
        return pack.status.model_copy(update=found)

    def manifest_of(self, pack: "Pack") -> PackManifest:
        nodes = self.pack_nodes.get(pack.name, PackNodes([]))
        return pack.manifest.model_copy(
            update={"nodes": [contract.to_json() for contract in nodes.contracts]}
        )

    @cached_property
    def _installed_catalog(self) -> Catalog:
        return builtin_catalog().including(
            node for nodes in self.pack_nodes.values() for node in nodes.contracts
        )

    def _sandbox_within(self, limits: Settings) -> Sandbox:
        code = tuple(pack.node_source.code for pack in self.packs() if pack.node_source)
        return Sandbox(replace(Limits.of(limits), packs=code), self.settings.work_path)

    def verify_at_boot(self) -> None:
        if faults := self.verify().faults:
            raise Misconfigured(unverified(faults), code="tools_not_verified")

    def close(self) -> None:
        self.sandbox.close()


def unverified(faults: list[str]) -> str:
    fix = "Reinstall it or, after editing a checkout, run `make pins`"
    return f"the installed code did not verify: {'; '.join(faults)}. {fix}"


def _nodes_key(source: NodeSource) -> str:
    return f"pack-nodes:{digest([source.sha256, source.code.name, source.code.module, engine_digest()])}"


def _verification_key() -> str:
    others = InstalledCode.measure(("sandbox", "engine/recipes")).sha256
    return f"verification:{digest([engine_digest(), others, pins(), platform.system(), platform.release()])}"
