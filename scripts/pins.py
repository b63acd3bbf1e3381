"""Rewrite the pins file from the code as it stands; with --check, fail if that would change it."""

import ast
import inspect
import json
import re
import sys
import tomllib
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from verbfleet.data.nodes.declare import DATASET_FORMS, builtin_nodes
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import PINS_FILE
from verbfleet.engine.compiler.emit import READ_ANY_FILE
from verbfleet.engine.compiler.installed import PINNED_FOLDERS, InstalledCode
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.compiler.sources import Definition, Symbol, reachable
from verbfleet.sandbox.confine import LIBRARIES
from verbfleet.schemas.canonical import digest
from verbfleet.schemas.contract import code_digest
from verbfleet.schemas.recipe import Recipe

EXECUTOR = [
    Symbol("verbfleet.data.executor", "serve"),
    Symbol("verbfleet.data.steps", "note"),
    Symbol("verbfleet.engine.run.outputs", "OutputCollector"),
]
"""What every cached step depends on, whatever its node."""
DATASETS = [
    Symbol("verbfleet.data.datasets.operations", name)
    for name in ("DatasetOperations", "converted", "dataset_of", "describe_dataset", "describe_partition")
]
"""What a step that takes or gives a dataset depends on besides."""
NODE_REGISTRY = Symbol("verbfleet.data.nodes.declare", "builtin_nodes")


def logic_digest(roots: Iterable[Symbol], without: Collection[Symbol] = ()) -> str:
    """Changes with any code that `roots` can reach, but not with comments, docstrings or layout."""
    found = sorted(reachable(roots, without).items())
    return digest([[symbol, _definition_digest(definition)] for symbol, definition in found])


@cache
def _definition_digest(definition: Definition) -> str:
    return digest([_logic(definition.tree), sorted({*definition.uses.references.values()})])


def _logic(tree: Any) -> Any:
    """A syntax tree as JSON. Empty fields are left out, since newer versions of Python add some."""
    if isinstance(tree, list):
        return [
            _logic(i) for i in tree if not (isinstance(i, ast.Expr) and isinstance(i.value, ast.Constant))
        ]
    if not isinstance(tree, ast.AST):
        return ascii(tree)
    fields = {name: _logic(value) for name, value in ast.iter_fields(tree) if value not in (None, [])}
    return [type(tree).__name__, fields]


def requirements() -> dict[str, str]:
    """The project's requirement for each library that the sandbox may import."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    by_name = {re.split(r"[^\w-]", line)[0].replace("-", "_"): line for line in project["dependencies"]}
    return {name: by_name[name] for name in LIBRARIES if name in by_name}


def current_pins() -> str:
    code = InstalledCode.measure()
    contracts = {node_id: node.contract for node_id, node in builtin_nodes().items()}
    functions = [*((i, node.function) for i, node in builtin_nodes().items()), *DATASET_FORMS.items()]
    pins = {
        "tool_code": code.tool_code,
        "modules": {folder: code.folder(folder).sha256 for folder in PINNED_FOLDERS},
        "files": code.files,
        "logic": {
            "executor": logic_digest(EXECUTOR, without=[READ_ANY_FILE, NODE_REGISTRY, *DATASETS]),
            "readers": logic_digest([READ_ANY_FILE]),
            "datasets": logic_digest(DATASETS, without=[NODE_REGISTRY]),
        },
        "functions": {
            f"{node_id} {f.__name__}": {
                "module": f.__module__,
                "logic": logic_digest([Symbol(f.__module__, f.__name__)]),
            }
            for node_id, f in functions
        },
        "dataset_forms": {
            node_id: {"function_name": f.__name__, "code_sha256": code_digest(inspect.getsource(f))}
            for node_id, f in DATASET_FORMS.items()
        },
        "requirements": requirements(),
        "plans": {
            recipe_id: compile_recipe(Recipe.read(bundle["recipe"]), contracts).sha256
            for recipe_id, bundle in bundled_recipes().items()
        },
        "nodes": {node_id: contract.to_json() for node_id, contract in contracts.items()},
    }
    return json.dumps(pins, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PINS_FILE.write_text(current_pins(), encoding="utf-8")
    elif PINS_FILE.read_text(encoding="utf-8") != current_pins():
        sys.exit(f"{PINS_FILE.name} does not match the code. Run `make pins`.")
