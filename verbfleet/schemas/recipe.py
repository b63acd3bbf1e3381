"""A recipe: steps that name nodes, and edges between their ports."""

from typing import Annotated, Any

from pydantic import Field

from verbfleet.errors import Refusal
from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject

MAX_STEPS = 64
MAX_EDGES = 256
SQL_NODE = "sql.query"
STEP_ID = r"^[A-Za-z][A-Za-z0-9_]{0,63}$"

# Node, port and edge names are only bounded here: the compiler looks them up, and can suggest the right one.
Reference = Annotated[str, Field(min_length=1, max_length=130)]


class Step(Document):
    step_id: Annotated[str, Field(pattern=STEP_ID)]
    node_id: Reference
    params: JsonObject = Field(default_factory=dict)
    description: Annotated[str, Field(max_length=500)] = ""
    each: Reference | None = Field(default=None, exclude_if=lambda value: value is None)
    """An input table. The step runs, and is cached, once for each of its partitions."""


class Edge(Document):
    src_step: Reference
    src_port: Reference
    dst_step: Reference
    dst_port: Reference


class Recipe(Document):
    recipe_id: Annotated[str, Field(min_length=1, max_length=120)]
    title: Annotated[str, Field(min_length=1, max_length=200)]
    goal: Annotated[str, Field(min_length=1, max_length=1200)]
    steps: Annotated[list[Step], Field(max_length=MAX_STEPS)]
    edges: Annotated[list[Edge], Field(max_length=MAX_EDGES)] = Field(default_factory=list)
    external_inputs: Annotated[list[Reference], Field(max_length=32)] = Field(default_factory=list)
    outputs: Annotated[list[Reference], Field(min_length=1, max_length=MAX_EDGES)] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """The `step.port` outputs to keep, consumed or not. Unset, those that no step consumes."""

    @classmethod
    def read(cls, document: Any) -> "Recipe":
        """Parse a recipe as people write it: `in` becomes edges and `sql` a parameter; `$schema` goes."""
        if isinstance(document, dict):
            document = _expand_wiring({key: value for key, value in document.items() if key != "$schema"})
        return cls.parse(document, "the recipe", code="recipe_invalid")


def _expand_wiring(document: JsonObject) -> JsonObject:
    steps, edges = document.get("steps"), document.get("edges", [])
    if not isinstance(steps, list) or not isinstance(edges, list):
        return document
    plain, edges = [], list(edges)
    for step in steps:
        if isinstance(step, dict) and "in" in step:
            edges += _edges_into(step.get("step_id"), step["in"])
            step = {key: value for key, value in step.items() if key != "in"}
        plain.append(_with_query(step) if isinstance(step, dict) and "sql" in step else step)
    return {**document, "steps": plain, "edges": edges}


def _with_query(step: JsonObject) -> JsonObject:
    params = step.get("params", {})
    rest = {key: value for key, value in step.items() if key != "sql"}
    if isinstance(params, dict) and "sql" in params:
        raise Refusal(
            f"step {step.get('step_id')!r} has `sql` twice: beside it and among its params",
            code="recipe_invalid",
        )
    return {
        "node_id": SQL_NODE,
        **rest,
        "params": {"sql": step["sql"], **params} if isinstance(params, dict) else params,
    }


def _edges_into(step_id: Any, wiring: Any) -> list[JsonObject]:
    if not isinstance(wiring, dict) or not all(
        isinstance(source, str) and source.count(".") == 1 for source in wiring.values()
    ):
        raise Refusal(
            f"step {step_id!r}: `in` maps each input port to step.port, as in {{rows: dedupe.rows}}",
            code="recipe_invalid",
        )
    sources = {port: source.split(".") for port, source in wiring.items()}
    return [
        {"src_step": src_step, "src_port": src_port, "dst_step": step_id, "dst_port": port}
        for port, (src_step, src_port) in sources.items()
    ]
