"""Keeps a worker from blocking a request that another one could run, as in a rolling upgrade."""

import json
from collections.abc import Collection
from typing import Any

from verbfleet.schemas.canonical import digest
from verbfleet.schemas.job import Findings
from verbfleet.store.database.metadata import FleetMetadata
from verbfleet.store.database.updates import Claim
from verbfleet.store.database.workers import this_release
from verbfleet.store.store import Store

NEED_PREFIX = "nodes@"


class NodeSets:
    """Each set of nodes that a worker has started with. A job can need one, as `nodes@1f3a9c02`."""

    def __init__(self, metadata: FleetMetadata) -> None:
        self._metadata = metadata

    def register(self, node_ids: Collection[str]) -> list[str]:
        """Record a worker's nodes, and return the needs that it meets: every set that it has all of."""
        nodes = sorted(node_ids)
        record = json.dumps({"release": this_release(), "nodes": nodes})
        self._metadata.set(NEED_PREFIX + digest(nodes)[:8], record)
        return [need for need, known in self._known().items() if set(known["nodes"]) <= set(nodes)]

    def need_for(self, complaints: str, own: Collection[str]) -> str | None:
        """The set with most of the nodes that the compiler complained of. Older releases' don't count."""
        ranked = []
        for need, known in self._known().items():
            found = sum(repr(node) in complaints for node in set(known["nodes"]).difference(own))
            if found and known["release"] >= this_release():
                ranked.append((found, set(own) <= set(known["nodes"]), -len(known["nodes"]), need))
        return max(ranked)[-1] if ranked else None

    def _known(self) -> dict[str, Any]:
        return {need: json.loads(text) for need, text in self._metadata.starting_with(NEED_PREFIX).items()}


def handover(store: Store, claim: Claim, findings: Findings, node_ids: Collection[str]) -> dict[str, Any]:
    """The columns that send a job on to another worker, if it was blocked before any step. Else nothing."""
    if findings.outcome != "blocked" or findings.steps or findings.error is None:
        return {}
    faults = [findings.error.to_json(), *findings.error.diagnostics]
    missing = " ".join(fault["message"] for fault in faults if fault.get("code") == "node_not_found")
    if missing and claim.needs is None and (need := NodeSets(store.metadata).need_for(missing, node_ids)):
        return {"needs": need}
    # A newer release may also know a parameter or a field that this one refuses.
    newest = max(
        (worker.release for worker in store.workers.alive() if claim.queue in worker.queues), default=0
    )
    return {"release": newest} if newest > this_release() and claim.needs is None else {}
