"""Cache keys. A key changes whenever the result could, and does not when a step is merely renamed."""

from collections.abc import Mapping
from functools import cache, lru_cache

from verbfleet.engine.compiler.catalog import pins
from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import Plan
from verbfleet.engine.versions import platform_versions
from verbfleet.schemas.canonical import JsonObject, compact, digest, sha256

ENTRY_FORMAT = 3
"""Raise it when the driver of a run writes something else into an entry."""


def step_key(scope: str, plan: Plan, step_id: str, inputs: Mapping[str, Entry | JsonObject]) -> str:
    """`inputs` has, by port, an entry or the description of the output that feeds it.

    A description holds the digests of the output's columns. So when a changed step gives the same output as
    before, the steps below it keep their keys.
    """
    given = (f"{port}={_identity(source)}" for port, source in inputs.items())
    return _key("step", scope, _computations(plan)[step_id], *given)


def partition_key(scope: str, plan: Plan, step_id: str, inputs: Mapping[str, Entry | JsonObject]) -> str:
    """Of a step's result for the one partition that stands among its `inputs`."""
    return _key("partition", scope, step_key(scope, plan, step_id, inputs))


def inputs_key(scope: str, entries: Mapping[str, Entry]) -> str:
    return _key("inputs", scope, *(f"{name}={_identity(entry)}" for name, entry in sorted(entries.items())))


def run_key(scope: str, plan: Plan, inputs: str) -> str:
    """Of the entry that remembers a whole run: its steps' keys and its stored outputs."""
    return _key("run", scope, plan.sha256, inputs, *(port.name for port in plan.terminals))


def dataset_key(scope: str, entry: Entry) -> str:
    """Of the dataset that a file was read as."""
    return _key("dataset", scope, entry.identity, pins()["logic"]["datasets"])


def query_key(scope: str, text: str) -> str:
    return _key("query", scope, pins()["logic"]["datasets"], text)


def rendered_key(scope: str, described: JsonObject) -> str:
    return _key("rendered", scope, _identity(described))


@lru_cache(maxsize=64)
def _computations(plan: Plan) -> dict[str, str]:
    """What each step does to its inputs.

    Adopted code above a step counts too. It shares the step's sandbox and could falsify the result, which
    therefore must not serve a recipe that lacks that code.
    """
    found = {}
    for step_id, step in plan.steps.items():
        contract = step.contract
        lineage = (plan.steps[other].contract for other in {step_id, *ancestors(plan.parents, step_id)})
        adopted = sorted({(c.function_name, c.code_sha256) for c in lineage if c.origin == "adopted"})
        logic = contract.code_sha256
        if contract.origin == "builtin":
            logic = pins()["functions"][f"{contract.node_id} {contract.function_name}"]["logic"]
        if step.gives_datasets or step.conversions:
            logic += pins()["logic"]["datasets"]
        ports = [[port.name, port.port_type] for port in (*contract.inputs, *contract.outputs)]
        found[step_id] = digest([contract.node_id, logic, adopted, ports, step.params, step.each])
    return found


def _identity(source: Entry | JsonObject) -> str:
    if isinstance(source, Entry):
        reader = "datasets" if source.port.port_type in ("dataset", "file") else "readers"
        return f"{source.identity}:{pins()['logic'][reader]}"
    return sha256(compact(source))


@cache
def _common() -> str:
    return digest([ENTRY_FORMAT, pins()["logic"]["executor"], platform_versions()])


def _key(kind: str, scope: str, *lines: str) -> str:
    return f"{kind}:{scope}:{sha256(chr(10).join([scope, _common(), *lines]).encode())}"
