"""A plan as one Python module that needs nothing of verbfleet's, unless it imports a pack's nodes."""

import keyword
from collections.abc import Mapping
from functools import lru_cache

from verbfleet.engine.compiler.catalog import pins
from verbfleet.engine.compiler.entries import declared_encoding
from verbfleet.engine.compiler.flatten import FlatModule, flatten
from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.engine.compiler.sources import Symbol
from verbfleet.schemas.contract import Contract

HEADER = '''\
# /// script
# requires-python = ">=3.11"
# dependencies = [{dependencies}]
# ///
"""A verbfleet recipe as a standalone module. The recipe's own steps are at the end, under STEPS.

As a script it takes `-i PORT=FILE` or `--inputs FILE.json` and prints the terminal outputs as canonical JSON.
As a module it offers `run(inputs)`, on plain JSON values.
"""

'''

FOOTER = """\
SCRIPT = {script}(STEPS, ENTRIES, TERMINALS, {ports}({reader}))
run = SCRIPT.run

if __name__ == "__main__":
    SCRIPT.main()
"""

WIRING_NAMES = ("run", "SCRIPT", "STEPS", "ENTRIES", "TERMINALS", "ADOPTED", "PACKS", "entries", "outputs")
ADOPTED_NODE = Symbol("verbfleet.data.adopted", "adopted_node")
PACK_NODE = Symbol("verbfleet.data.pack_nodes", "pack_node")
STEP_FAILURE = Symbol("verbfleet.data.steps", "StepFailure")
SCRIPT, PORTS = (Symbol("verbfleet.data.script", name) for name in ("Script", "Ports"))
DATASET_PORTS = Symbol("verbfleet.data.datasets.script", "DatasetPorts")
DATABASE = Symbol("verbfleet.data.datasets.database", "DATABASE")
FOR_EACH = Symbol("verbfleet.data.datasets.partitions", "for_each")
READ_ANY_FILE = Symbol("verbfleet.data.formats.files", "decode_file")
READ_PLAIN_FILE = Symbol("verbfleet.data.formats.files", "decode_plain_file")
CONVERSIONS = {
    kind: Symbol("verbfleet.data.datasets.conversions", f"as_{kind}") for kind in ("dataset", "records")
}


@lru_cache(maxsize=64)
def emit_steps(plan: Plan) -> tuple[str, str]:
    """The part that the proof runs, as definitions and wiring: many plans share the first."""
    shared = [STEP_FAILURE, *([DATABASE] if plan.uses_files else [])]
    library = _library(plan, *shared)
    exports = "".join(f"{symbol.name} = {library.names[symbol]}\n" for symbol in shared)
    return library.source, f"{_wiring(plan, library.names)}\n{exports}"


def emit_module(plan: Plan, *, readers: bool = True) -> str:
    """Whatever the recipe's author wrote enters the module through `repr` alone, so it stays data."""
    script = {"script": SCRIPT, "ports": DATASET_PORTS if plan.uses_files else PORTS}
    if readers and (port_types := {entry.port_type for entry in plan.entries} - {"dataset", "file"}):
        script["reader"] = READ_ANY_FILE if "records" in port_types else READ_PLAIN_FILE
    library = _library(plan, *script.values())
    requirements = [pins()["requirements"][name] for name in sorted({*library.libraries, "tzdata"})]
    contracts = (step.contract for step in plan.steps.values())
    requirements += sorted(
        {contract.source_code or "" for contract in contracts if contract.origin == "pack"}
    )
    entries = {e.name: (e.port_type, e.required, declared_encoding(plan, e)) for e in plan.entries}
    parts = [
        HEADER.format(dependencies=", ".join(f'"{line}"' for line in requirements)) + library.source,
        f"RECIPE_ID = {plan.recipe.recipe_id!r}\nPLAN_SHA256 = {plan.sha256!r}\n",
        _table("ENTRIES", [f"{name!r}: {entry!r}" for name, entry in entries.items()]),
        _table("TERMINALS", [f"{port.name!r}: {port.port_type!r}" for port in plan.terminals]),
        _wiring(plan, library.names) + "\n",
        FOOTER.format(**{"reader": ""} | {key: library.names[symbol] for key, symbol in script.items()}),
    ]
    return "\n".join(parts)


def _library(plan: Plan, *more: Symbol) -> FlatModule:
    nodes = (_function(step.contract) for step in plan.steps.values())
    conversions = (CONVERSIONS[kind] for step in plan.steps.values() for kind in step.conversions.values())
    each = (FOR_EACH for step in plan.steps.values() if _is_split(step))
    return flatten(frozenset({*nodes, *conversions, *each, *more}), WIRING_NAMES)


def _function(contract: Contract) -> Symbol:
    if contract.origin == "adopted":
        return ADOPTED_NODE
    if contract.origin == "pack":
        return PACK_NODE
    return Symbol(
        pins()["functions"][f"{contract.node_id} {contract.function_name}"]["module"], contract.function_name
    )


def _wiring(plan: Plan, names: Mapping[Symbol, str]) -> str:
    contracts = {step.contract.node_id: step.contract for step in plan.steps.values()}
    adopted = [_adopted(c, names[ADOPTED_NODE]) for c in contracts.values() if c.origin == "adopted"]
    steps = _table("STEPS", [_step(step, names) for step in plan.steps.values()])
    if of_packs := [contract for contract in contracts.values() if contract.origin == "pack"]:
        steps = f"{_imported(of_packs, names[PACK_NODE])}\n{steps}"
    return f"{_table('ADOPTED', adopted)}\n{steps}" if adopted else steps


def _imported(contracts: list[Contract], wrapper: str) -> str:
    imports, items = [], []
    for number, contract in enumerate(contracts, 1):
        module, _, name = contract.function_name.partition(":")
        imports.append(f"from {module} import {name} as PACK_NODE_{number}\n")
        types = [
            {port.name: port.port_type for port in ports} for ports in (contract.inputs, contract.outputs)
        ]
        items.append(f"{contract.node_id!r}: {wrapper}(PACK_NODE_{number}, {types[0]!r}, {types[1]!r})")
    return f"{''.join(imports)}\n{_table('PACKS', items)}"


def _table(name: str, items: list[str]) -> str:
    return "".join([f"{name} = {{\n", *(f"    {item},\n" for item in items), "}\n"])


def _step(step: PlanStep, names: Mapping[Symbol, str]) -> str:
    function = names[_function(step.contract)]
    inputs = {port: f"outputs[{src.name!r}]" for port, src in step.wired.items()}
    inputs |= {port: f"{names[CONVERSIONS[kind]]}({inputs[port]})" for port, kind in step.conversions.items()}
    inputs |= {entry.port: f"entries.get({entry.name!r})" for entry in step.entries}
    if step.contract.origin == "adopted":
        function = f"ADOPTED[{step.contract.node_id!r}]"
        arguments = [
            "{" + ", ".join(f"{port!r}: {value}" for port, value in inputs.items()) + "}",
            repr(step.params),
        ]
    else:
        function = f"PACKS[{step.contract.node_id!r}]" if step.contract.origin == "pack" else function
        named = {**inputs, **{name: _spelled(value) for name, value in step.arguments.items()}}
        is_plain = {
            name: name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in named
        }
        arguments = [f"{n}={value}" if is_plain[n] else f"**{{{n!r}: {value}}}" for n, value in named.items()]
    if _is_split(step):
        function, arguments = names[FOR_EACH], [repr(step.each), function, *arguments]
    lines = "".join(f"        {argument},\n" for argument in arguments)
    return f"{step.step_id!r}: lambda entries, outputs: {function}(\n{lines}    )"


def _is_split(step: PlanStep) -> bool:
    """A node that reads files takes many by itself."""
    return any((port.name, port.port_type) == (step.each, "dataset") for port in step.contract.inputs)


def _spelled(value: object) -> str:
    """A query keeps its lines."""
    if isinstance(value, str) and "\n" in value.strip():
        return "".join(
            ["(\n", *(f"            {line!r}\n" for line in value.splitlines(keepends=True)), "        )"]
        )
    return repr(value)


def _adopted(contract: Contract, wrapper: str) -> str:
    source = "\n".join(f"        {line!r}" for line in (contract.source_code or "").splitlines(keepends=True))
    types = [{port.name: port.port_type for port in ports} for ports in (contract.inputs, contract.outputs)]
    arguments = "".join(f"        {argument!r},\n" for argument in (contract.function_name, *types))
    return f"{contract.node_id!r}: {wrapper}(\n{source},\n{arguments}    )"
