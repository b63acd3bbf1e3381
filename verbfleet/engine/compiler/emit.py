"""A plan as one Python module that needs only Polars."""

from dataclasses import dataclass
from functools import lru_cache

from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.engine.compiler.sources import gather
from verbfleet.schemas.contract import Contract

HEADER = '''\
# /// script
# requires-python = ">=3.11"
# dependencies = ["polars>=2.2"]
# ///
"""A verbfleet recipe as a standalone module.

As a script it takes `-i PORT=FILE` or `--inputs FILE.json` and prints the terminal outputs as canonical JSON.
As a module it offers `run(inputs)`, on plain JSON values.
"""

'''

FOOTER = """\
def run(inputs):
    return run_with_json(STEPS, ENTRIES, TERMINALS, inputs)


if __name__ == "__main__":
    run_as_script(STEPS, ENTRIES, TERMINALS)
"""


@dataclass(frozen=True)
class EmittedModule:
    """In two halves, because many plans share a library and the proof need compile it only once."""

    library: str
    wiring: str

    @property
    def source(self) -> str:
        return f"{self.library}\n\n{self.wiring}"


@lru_cache(maxsize=64)
def emit_module(plan: Plan) -> EmittedModule:
    """Whatever the recipe's author wrote enters the module through `repr` alone, so it stays data."""
    contracts = {step.contract.node_id: step.contract for step in plan.steps.values()}
    adopted = [contract for contract in contracts.values() if contract.origin == "adopted"]
    roots = {c.function_name if c.origin == "builtin" else "adopted_node" for c in contracts.values()}
    library = HEADER + gather(frozenset({*roots, "run_with_json", "run_as_script"}))
    wiring = [
        f"RECIPE_ID = {plan.recipe.recipe_id!r}\nPLAN_SHA256 = {plan.sha256!r}",
        _table("ENTRIES", [f"{e.name!r}: ({e.port_type!r}, {e.required})" for e in plan.entries]),
        _table("TERMINALS", [f"{port.name!r}: {port.port_type!r}" for port in plan.terminals]),
        *([_table("ADOPTED", [_adopted(contract) for contract in adopted])] if adopted else []),
        _table("STEPS", [_step(step) for step in plan.steps.values()]),
    ]
    return EmittedModule(library, "\n\n".join(wiring) + "\n\n\n" + FOOTER)


def _table(name: str, items: list[str]) -> str:
    return "".join([f"{name} = {{\n", *(f"    {item},\n" for item in items), "}"])


def _step(step: PlanStep) -> str:
    inputs = {port: f"outputs[{src.step_id!r}][{src.port!r}]" for port, src in step.wired.items()}
    inputs |= {entry.port: f"entries.get({entry.name!r})" for entry in step.entries}
    if step.contract.origin == "adopted":
        function = f"ADOPTED[{step.contract.node_id!r}]"
        arguments = [
            "{" + ", ".join(f"{port!r}: {value}" for port, value in inputs.items()) + "}",
            repr(step.params),
        ]
    else:
        function = step.contract.function_name
        arguments = [f"{port}={value}" for port, value in inputs.items()]
        arguments += [f"{name}={value!r}" for name, value in step.params.items()]
    lines = "".join(f"        {argument},\n" for argument in arguments)
    return f"{step.step_id!r}: lambda entries, outputs: {function}(\n{lines}    )"


def _adopted(contract: Contract) -> str:
    source = "\n".join(f"        {line!r}" for line in (contract.source_code or "").splitlines(keepends=True))
    types = [{port.name: port.port_type for port in ports} for ports in (contract.inputs, contract.outputs)]
    arguments = "".join(f"        {argument!r},\n" for argument in (contract.function_name, *types))
    return f"{contract.node_id!r}: adopted_node(\n{source},\n{arguments}    )"
