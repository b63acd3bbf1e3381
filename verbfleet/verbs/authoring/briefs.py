"""What whoever drafts a recipe or a node is told, be that a person, an agent or the model."""

from collections.abc import Mapping
from dataclasses import dataclass

from verbfleet.engine.compiler.recipe_schema import recipe_schema
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.proposal import NodeDraft
from verbfleet.verbs.authoring.purity import PURE_MODULES

NOTATION = "A signature reads node_id(input:type, optional:type?) [param:type=default] -> (output:type)."

RECIPE_RULES = [
    "Write the recipe as one JSON object like `example`, from the nodes under `signatures`. Write no code.",
    NOTATION,
    "Under `in`, wire each input port to an earlier step.port of exactly the same type.",
    "A step with no `in` is fed from outside: give it the name of its example input as its step_id.",
    "The outputs that no step consumes are the result.",
    'If no node can do a needed step, give no steps, and say what is lacking in "nodes_missing": ["..."].',
]
RECIPE_EXAMPLE = {
    "recipe_id": "largest-orders",
    "title": "Largest orders",
    "goal": "List the ten largest orders.",
    "steps": [
        {"step_id": "orders", "node_id": "ingest.csv_rows"},
        {
            "step_id": "top",
            "node_id": "shape.sort",
            "in": {"rows": "orders.rows"},
            "params": {"fields": ["total"], "order": ["desc"], "limit": 10},
        },
    ],
}

NODE_RULES = [
    "Write the node as one JSON object like `example`. Make it general enough for other recipes too.",
    "source_code defines one function (inputs, params) that returns an object with every output port.",
    "Values are plain JSON: records is a list of objects, series a list of numbers, metrics an object, json "
    "an object or a list, table an object of `columns` and `rows`, and text and artifact are strings.",
    "Change no input, depend on no set's order, and use no file, network, process, clock or chance.",
    f"Only these modules may be imported: {', '.join(PURE_MODULES[1:])}.",
    "Give 2 to 12 tests, with exact `expected` values that a small mistake in the source would change.",
    NOTATION,
    'If nodes under `signatures` already meet the need, answer {"covered_by": "which, and how"} instead.',
]
NODE_EXAMPLE = {
    "node_id": "feature.text_length",
    "summary": "Add a column with the length of a text.",
    "inputs": [{"name": "rows", "port_type": "records", "required": True, "description": "The rows."}],
    "outputs": [{"name": "rows", "port_type": "records", "description": "The rows, with a length."}],
    "params": [{"name": "field", "param_type": "str", "required": True, "description": "The text column."}],
    "function_name": "text_length",
    "source_code": (
        "def text_length(inputs, params):\n"
        '    field = params["field"]\n'
        '    return {"rows": [{**row, "length": len(row[field] or "")} for row in inputs["rows"]]}\n'
    ),
    "spdx_license": "MIT",
    "test_cases": [
        {
            "name": name,
            "inputs": {"rows": [{"word": word}]},
            "params": {"field": "word"},
            "expected": {"rows": [{"word": word, "length": length}]},
        }
        for name, word, length in (("counts letters", "abc", 3), ("null is empty", None, 0))
    ],
    "why_needed": "No node measures text.",
}

_NODES_MISSING = {
    "type": "array",
    "maxItems": 10,
    "items": {"type": "string", "minLength": 1, "maxLength": 300},
    "description": "Each capability that the goal needs and no node has.",
}
_COVERED_BY = {"type": "string", "minLength": 1, "description": "The nodes that already meet the need."}


@dataclass(frozen=True)
class Brief:
    prompt: str
    rules: list[str]
    example: JsonObject
    signatures: list[str]
    task: JsonObject
    answer_schema: JsonObject
    """Loose, so that a faulty draft gets the verb's diagnostics, which say how to mend it."""
    model_schema: JsonObject
    """Tight, so that a model which is held to it cannot name a node or parameter that does not exist."""

    @property
    def guidance(self) -> JsonObject:
        return {"rules": self.rules, "example": self.example, "signatures": self.signatures}

    def messages(self, last_draft: object, diagnostics: list[JsonObject]) -> list[JsonObject]:
        """The chat prompt. The part that every job shares comes first, so an endpoint can cache it."""
        system = [*self.rules, "", "example:", _text(self.example), "", "signatures:", *self.signatures]
        turns = [("system", "\n".join(system)), ("user", f"{self.prompt}\n{_text(self.task)}")]
        if diagnostics:
            turns += [
                ("assistant", _text(last_draft or {})),
                ("user", f"That was refused. Mend it, and send the whole JSON again.\n{_text(diagnostics)}"),
            ]
        return [{"role": role, "content": content} for role, content in turns]


def recipe_brief(task: JsonObject, catalog: Mapping[str, Contract]) -> Brief:
    tight = recipe_schema(catalog)
    properties = {name: tight["properties"][name] for name in ("recipe_id", "title", "goal", "steps")}
    properties["steps"] = {**properties["steps"], "minItems": 0}
    properties |= {"external_inputs": tight["properties"]["external_inputs"], "nodes_missing": _NODES_MISSING}
    loose = {
        "steps": {"type": "array"},
        "recipe": {"type": ["object", "null"]},
        "nodes_missing": _NODES_MISSING,
    }
    return Brief(
        "Draft a recipe for this goal.",
        RECIPE_RULES,
        RECIPE_EXAMPLE,
        _signatures(catalog),
        task,
        _one_of(loose, "A recipe, bare or under `recipe`; or `nodes_missing`."),
        {**tight, "properties": properties},
    )


def node_brief(task: JsonObject, catalog: Mapping[str, Contract]) -> Brief:
    tight = NodeDraft.model_json_schema()
    loose = {
        "source_code": {"type": "string"},
        "proposal": {"type": ["object", "null"]},
        "covered_by": _COVERED_BY,
    }
    answer_schema = _one_of(loose, "A node, bare or under `proposal`; or `covered_by`.")
    either = [{"$ref": "#/$defs/Node"}, {"type": "null"}]
    definitions = tight.pop("$defs")
    model_schema = {
        "type": "object",
        "$defs": {**definitions, "Node": tight},
        "properties": {"proposal": {"anyOf": either}, "covered_by": _COVERED_BY},
        "required": ["proposal"],
        "additionalProperties": False,
    }
    prompt = "Draft a node for this need."
    return Brief(prompt, NODE_RULES, NODE_EXAMPLE, _signatures(catalog), task, answer_schema, model_schema)


def _one_of(properties: JsonObject, description: str) -> JsonObject:
    properties = {
        **properties,
        "draft": {"type": ["object", "string"], "description": "The same, or its pin."},
    }
    alternatives = [{"required": [name]} for name in properties]
    return {"type": "object", "description": description, "properties": properties, "anyOf": alternatives}


def _signatures(catalog: Mapping[str, Contract]) -> list[str]:
    return [
        node.signature + "".join(f" {p.name}: {'|'.join(p.choices)}." for p in node.params if p.choices)
        for node in catalog.values()
        if not node.quarantined
    ]


def _text(value: object) -> str:
    return compact(value).decode()
