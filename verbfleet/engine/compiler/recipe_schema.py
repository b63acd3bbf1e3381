"""The JSON Schema of a recipe, with a branch per node, for editors and for models that write drafts."""

from collections.abc import Mapping

from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, Param
from verbfleet.schemas.recipe import SQL_NODE, Recipe

DIALECT = "https://json-schema.org/draft/2020-12/schema"
_HAS_SQL = [{"required": ["sql"]}, {"required": ["params"], "properties": {"params": {"required": ["sql"]}}}]
_JSON_TYPES = {
    "int": "integer",
    "float": "number",
    "str": "string",
    "bool": "boolean",
    "str_list": "array",
    "str_map": "object",
}


def param_schema(param: Param) -> JsonObject:
    choices = {"enum": list(param.choices)} if param.choices else {}
    optional = {"default": param.default, "minimum": param.min_value, "maximum": param.max_value}
    if param.param_type == "value":
        return {"description": param.description}
    item_types = ["string", "number", "boolean"] if param.name == "values" else "string"
    return {
        "type": ["string", "number", "array"] if param.format == "numbers" else _JSON_TYPES[param.param_type],
        "description": param.description,
        **({"items": {"type": item_types, **choices}} if param.param_type == "str_list" else choices),
        **({"additionalProperties": {"type": "string"}} if param.param_type == "str_map" else {}),
        **{key: value for key, value in optional.items() if value is not None},
    }


def recipe_schema(catalog: Mapping[str, Contract]) -> JsonObject:
    schema = Recipe.model_json_schema()
    common = schema["$defs"]["Step"]["properties"]
    schema["$defs"]["Step"] = {
        "anyOf": [_step_schema(c, common) for c in catalog.values() if not c.quarantined]
    }
    schema["properties"]["steps"]["minItems"] = 1
    schema["properties"]["$schema"] = {"type": "string"}
    return {"$schema": DIALECT, **schema}


def _step_schema(contract: Contract, common: JsonObject) -> JsonObject:
    required = [param.name for param in contract.params if param.required]
    source = {"type": "string", "pattern": r"^[A-Za-z][A-Za-z0-9_]*\.[a-z][a-z0-9_]*$"}
    wiring = {p.name: {**source, "description": f"{p.port_type}: {p.description}"} for p in contract.inputs}
    properties: JsonObject = {
        "step_id": common["step_id"],
        "node_id": {"const": contract.node_id, "description": contract.summary},
        "in": closed_object(wiring, []),
        "params": closed_object({param.name: param_schema(param) for param in contract.params}, required),
        "description": common["description"],
    }
    if all(port.port_type == "dataset" for port in contract.outputs):
        properties["each"] = {"type": "string", "description": "Run once for each partition of this table."}
    needed = ["step_id", "node_id", "params"] if required else ["step_id", "node_id"]
    if contract.takes_sql:  # The query says which further ports and parameters there are.
        properties["sql"] = param_schema(contract.params[0])
        properties["in"]["additionalProperties"] = source
        properties["params"] |= {"additionalProperties": True, "required": []}
        needed = ["step_id"] if contract.node_id == SQL_NODE else ["step_id", "node_id"]
    return {
        "title": contract.node_id,
        **closed_object(properties, needed),
        **({"anyOf": _HAS_SQL} if contract.takes_sql else {}),
    }


def closed_object(properties: JsonObject, required: list[str]) -> JsonObject:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
