"""Cache keys. A key changes whenever the result could, and does not when a step is merely renamed."""

from collections.abc import Mapping

from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.plan import Plan
from verbfleet.engine.versions import engine_digest
from verbfleet.schemas.canonical import JsonObject, compact, sha256


def step_keys(scope: str, plan: Plan, entries: Mapping[str, Entry]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for step_id, step in plan.steps.items():
        given = (
            f"{port.port}={entries[port.name].identity}" for port in step.entries if port.name in entries
        )
        wired = (f"{port}={keys[source.step_id]}.{source.port}" for port, source in step.wired.items())
        keys[step_id] = key("step", scope, step.fingerprint, *given, *wired)
    return keys


def entries_key(scope: str, entries: Mapping[str, Entry]) -> str:
    return key("inputs", scope, *(f"{name}={entry.identity}" for name, entry in sorted(entries.items())))


def outputs_key(scope: str, plan: Plan, keys: Mapping[str, str]) -> str:
    return key("outputs", scope, *(f"{port.name}={keys[port.step_id]}" for port in plan.terminals))


def rendered_key(scope: str, described: JsonObject) -> str:
    return key("rendered", scope, compact(described).decode())


def key(kind: str, scope: str, *lines: str) -> str:
    return f"{kind}:{scope}:{sha256(chr(10).join([scope, engine_digest(), *lines]).encode())}"
