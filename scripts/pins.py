"""Rewrite the pins file from the code as it stands; with --check, fail if that would change it."""

import json
import sys

from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import PINS_FILE
from verbfleet.engine.compiler.installed import PINNED_FOLDERS, InstalledCode
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.schemas.recipe import Recipe


def current_pins() -> str:
    code = InstalledCode.measure()
    contracts = {node_id: node.contract for node_id, node in builtin_nodes().items()}
    pins = {
        "tool_code": code.tool_code,
        "modules": {folder: code.folder(folder).sha256 for folder in PINNED_FOLDERS},
        "files": code.files,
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
