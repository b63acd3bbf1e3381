"""Turns a run's terminal ports into stored outputs, rendering only what was never rendered before."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from verbfleet.engine.cache.keys import rendered_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.plan import PortRef
from verbfleet.engine.run.background import Background
from verbfleet.engine.run.outputs import INLINE_BYTES, OutputCollector
from verbfleet.schemas.canonical import JsonObject, canonical, digest
from verbfleet.store.blobs.store import Blobs

PARTS_STORED_AT_ONCE = 3

Render = Callable[[Sequence[PortRef], OutputCollector], None]


@dataclass(frozen=True)
class Terminals:
    scope: str
    blobs: Blobs
    cache: StepCache | None
    described: Mapping[PortRef, JsonObject | None]
    """Each port's description in the cache, which holds the digests of its columns."""

    def are_those_of(self, remembered: JsonObject) -> bool:
        ports = (stored for by_port in remembered["outputs"]["ports"].values() for stored in by_port.values())
        return remembered["sources"] == digest(list(self.described.values())) and self._still_stored(ports)

    def gather(self, render: Render) -> JsonObject:
        """A `StoredOutputs` document."""
        with Background(threads=PARTS_STORED_AT_ONCE) as writes:
            return self._collect(render, writes)

    def _collect(self, render: Render, writes: Background) -> JsonObject:
        collector = OutputCollector(list(self.described), partial(self.blobs.put, self.scope), writes)
        rendered = self._rendered_before()
        known = {
            port: found
            for port, found in self.described.items()
            if found and not found["values"] and "rows" not in found
        }
        for is_known, group in groupby(collector.ports.values(), lambda p: p in known or p in rendered):
            ports = list(group)
            for port in ports:
                if port.port_type == "dataset":
                    collector.add_dataset(port.name, known[port]["manifest"], known[port]["head"])
                elif port in known:
                    collector.add(port.name, 0, canonical(known[port]["inline"]))
                elif port in rendered:
                    collector.add_stored(port.name, rendered[port], partial(self.blobs.get, self.scope))
            if not is_known:
                render(ports, collector)
        return collector.finish()

    def remember(self, key: str, step_keys: Mapping[str, str], outputs: JsonObject, *, each: bool) -> None:
        """With `each`, every large port is also remembered by itself, for variants that leave it alone."""
        if self.cache is None:
            return
        entries = {
            key: {"keys": step_keys, "sources": digest(list(self.described.values())), "outputs": outputs}
        }
        for port, found in self.described.items():
            stored = outputs["ports"][port.step_id][port.port]
            if each and found and stored["size"] > INLINE_BYTES:
                entries[rendered_key(self.scope, found)] = stored
        self.cache.write(entries)

    def _rendered_before(self) -> dict[PortRef, JsonObject]:
        keys = {
            p: rendered_key(self.scope, found)
            for p, found in self.described.items()
            if found and found["values"]
        }
        entries = zip(keys, self.cache.read(list(keys.values())), strict=True) if self.cache and keys else ()
        return {port: stored for port, stored in entries if stored and self._still_stored([stored])}

    def _still_stored(self, ports: Iterable[JsonObject]) -> bool:
        pins = (part["pin"] for stored in ports for part in stored.get("parts", ()))
        return all(self.blobs.reuse(self.scope, pin) for pin in pins)
