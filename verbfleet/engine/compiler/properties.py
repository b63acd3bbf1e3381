"""Property schemas: JSON Schemas of a step that also say how an editor should lay it out.

They are derived from contracts, so every node has one, adopted nodes included.
"""

from collections.abc import Iterable

from verbfleet.engine.compiler.recipe_schema import DIALECT, closed_object, param_schema
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, Param, Port
from verbfleet.schemas.recipe import STEP_ID

GROUPS = ("Identity", "Configuration", "Target", "Function", "Behaviour", "Advanced")


def node_schema(contract: Contract) -> JsonObject:
    """A step that uses this node, with its wiring under `in`."""
    return {"$schema": DIALECT, **_branch(contract)}


def step_schema(contracts: Iterable[Contract]) -> JsonObject:
    """A step that uses any of these nodes: a union of categories, each a union of its nodes."""
    categories: dict[str, list[JsonObject]] = {}
    for contract in sorted(contracts, key=lambda contract: contract.node_id):
        categories.setdefault(contract.category, []).append(_branch(contract))
    unions = [{"title": name, **_union(branches)} for name, branches in categories.items()]
    return {"$schema": DIALECT, **_union(unions)}


def _union(branches: list[JsonObject]) -> JsonObject:
    return {"x-discriminator": "node_id", "oneOf": branches}


def _branch(contract: Contract) -> JsonObject:
    required = [param.name for param in contract.params if param.required]
    identity = {"type": "string", "x-group": "Identity"}
    properties = {
        "step_id": {**identity, "title": "Step id", "pattern": STEP_ID},
        "node_id": {**identity, "title": "Node", "const": contract.node_id, "description": contract.summary},
        "description": {**identity, "title": "Description", "maxLength": 500},
        "in": closed_object({port.name: _port(port) for port in contract.inputs}, []),
        "params": closed_object({param.name: _param(param) for param in contract.params}, required),
    }
    if contract.takes_sql:
        about = "A table of several files. The query runs, and is cached, once for each of them."
        properties["each"] = {"type": "string", "description": about, "x-visibility": "advanced"}
    needed = ["step_id", "node_id", *(["params"] if required else [])]
    return {"title": contract.node_id, "description": contract.summary, **closed_object(properties, needed)}


def _port(port: Port) -> JsonObject:
    layout = {"x-group": "Configuration", "x-port-type": port.port_type}
    return {"type": "string", "description": port.description, **layout}


def _param(param: Param) -> JsonObject:
    schema = {**param_schema(param), "x-group": _group(param)}
    if param.format:
        (schema["items"] if param.param_type == "str_list" else schema)["format"] = param.format
    return schema | ({"x-visibility": "advanced"} if param.advanced else {})


def _group(param: Param) -> str:
    """Target says which columns, Function what is computed from them, Behaviour what is switched on."""
    if param.advanced:
        return "Advanced"
    if param.format in ("column", "new_column"):
        return "Target"
    if param.param_type == "bool":
        return "Behaviour"
    computes = param.choices or param.param_type == "float" or param.format in ("regex", "numbers")
    return "Function" if computes else "Configuration"
