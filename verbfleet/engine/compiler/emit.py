"""A plan as one Python module that needs nothing of verbfleet's."""

from collections.abc import Mapping
from functools import lru_cache

from verbfleet.engine.compiler.catalog import pins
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
def run(inputs):
    return {}(STEPS, ENTRIES, TERMINALS, inputs)


if __name__ == "__main__":
    {}(STEPS, ENTRIES, TERMINALS, {})
"""

WIRING_NAMES = ("run", "STEPS", "ENTRIES", "TERMINALS", "ADOPTED", "entries", "outputs")
ADOPTED_NODE = Symbol("verbfleet.data.adopted", "adopted_node")
STEP_FAILURE = Symbol("verbfleet.data.steps", "StepFailure")
RUNNERS = [Symbol("verbfleet.data.script", name) for name in ("run_with_json", "run_as_script")]
READ_ANY_FILE = Symbol("verbfleet.data.formats.files", "decode_file")


@lru_cache(maxsize=64)
def emit_steps(plan: Plan) -> tuple[str, str]:
    """The part that the proof runs, as definitions and wiring: many plans share the first."""
    library = _library(plan, STEP_FAILURE)
    return library.source, f"{_wiring(plan, library.names)}\nStepFailure = {library.names[STEP_FAILURE]}\n"


def emit_module(plan: Plan) -> str:
    """Whatever the recipe's author wrote enters the module through `repr` alone, so it stays data."""
    script = [*RUNNERS, READ_ANY_FILE]
    library = _library(plan, *script)
    requirements = (pins()["requirements"][name] for name in sorted({*library.libraries, "tzdata"}))
    parts = [
        HEADER.format(dependencies=", ".join(f'"{line}"' for line in requirements)) + library.source,
        f"RECIPE_ID = {plan.recipe.recipe_id!r}\nPLAN_SHA256 = {plan.sha256!r}\n",
        _table("ENTRIES", [f"{e.name!r}: ({e.port_type!r}, {e.required})" for e in plan.entries]),
        _table("TERMINALS", [f"{port.name!r}: {port.port_type!r}" for port in plan.terminals]),
        _wiring(plan, library.names) + "\n",
        FOOTER.format(*(library.names[symbol] for symbol in script)),
    ]
    return "\n".join(parts)


def _library(plan: Plan, *more: Symbol) -> FlatModule:
    return flatten(
        frozenset({*(_function(step.contract) for step in plan.steps.values()), *more}), WIRING_NAMES
    )


def _function(contract: Contract) -> Symbol:
    if contract.origin == "adopted":
        return ADOPTED_NODE
    return Symbol(pins()["node_modules"][contract.node_id], contract.function_name)


def _wiring(plan: Plan, names: Mapping[Symbol, str]) -> str:
    contracts = {step.contract.node_id: step.contract for step in plan.steps.values()}
    adopted = [_adopted(c, names[ADOPTED_NODE]) for c in contracts.values() if c.origin == "adopted"]
    steps = _table("STEPS", [_step(step, names[_function(step.contract)]) for step in plan.steps.values()])
    return f"{_table('ADOPTED', adopted)}\n{steps}" if adopted else steps


def _table(name: str, items: list[str]) -> str:
    return "".join([f"{name} = {{\n", *(f"    {item},\n" for item in items), "}\n"])


def _step(step: PlanStep, function: str) -> str:
    inputs = {port: f"outputs[{src.name!r}]" for port, src in step.wired.items()}
    inputs |= {entry.port: f"entries.get({entry.name!r})" for entry in step.entries}
    if step.contract.origin == "adopted":
        function = f"ADOPTED[{step.contract.node_id!r}]"
        arguments = [
            "{" + ", ".join(f"{port!r}: {value}" for port, value in inputs.items()) + "}",
            repr(step.params),
        ]
    else:
        arguments = [f"{port}={value}" for port, value in inputs.items()]
        arguments += [f"{name}={value!r}" for name, value in step.params.items()]
    lines = "".join(f"        {argument},\n" for argument in arguments)
    return f"{step.step_id!r}: lambda entries, outputs: {function}(\n{lines}    )"


def _adopted(contract: Contract, wrapper: str) -> str:
    source = "\n".join(f"        {line!r}" for line in (contract.source_code or "").splitlines(keepends=True))
    types = [{port.name: port.port_type for port in ports} for ports in (contract.inputs, contract.outputs)]
    arguments = "".join(f"        {argument!r},\n" for argument in (contract.function_name, *types))
    return f"{contract.node_id!r}: {wrapper}(\n{source},\n{arguments}    )"
