"""What is asked for at the three judgment points, and at the gate."""

from typing import Any

from pydantic import Field, RootModel

from case_planner.base import Model

Scalar = bool | int | float | str


class Concept(Model):
    name: str
    description: str = ""
    attributes: list[str] = []
    states: list[str] = []


class Relation(Model):
    from_: str = Field(alias="from")
    to: str
    description: str = ""


class Rule(Model):
    text: str
    entities: list[str] = []
    quote: str = ""
    """The words of the requirements that state it."""


class BusinessContext(Model):
    """The domain's kinds of entity, with their states, relations and rules. It lists no data to prepare."""

    entities: list[Concept] = []
    relations: list[Relation] = []
    rules: list[Rule] = []


class Quoted(Model):
    value: Scalar | list[Scalar]
    quote: str = ""
    """The words of the case or the requirements that hold the value."""


class Reference(Model):
    from_: str = Field(alias="from")
    """An entity's name and one of its fields, such as `buyer.id` or `purchase.items.0.sku`."""


class Value(RootModel[Any]):
    """A quoted value, another entity's field, or a list or object of such."""

    root: "Quoted | Reference | list[Value] | dict[str, Value]" = Field(union_mode="left_to_right")


class Entity(Model):
    name: str = Field(pattern=r"^[^.\x00-\x1f]{1,80}$")
    """Its part in this case, such as `buyer`."""
    type: str
    """What a tool `makes`."""
    attributes: dict[str, Value] = {}


class Action(Model):
    step: int
    """The step's number. A step may have several actions."""
    type: str | None = None
    """What a tool `does`."""
    arguments: dict[str, Value] = {}
    manual: bool = False
    """A person takes this step, so it has no type and no arguments."""


class Reading(Model):
    """The entities that a case's preconditions need, and the actions that its steps take."""

    entities: list[Entity] = Field(default=[], max_length=200)
    actions: list[Action] = Field(default=[], max_length=500)
    wording: dict[str, str] = {}
    """Business words for a passage that holds a command, path or host, by its place, such as `step 2`."""


class Decision(Model):
    """The user's answer at the gate. An empty one tries the failed tools again."""

    values: dict[str, Any] = {}
    """By place, such as `purchase.amount` or `step 2.amount`."""
    tools: dict[str, str] = {}
    """A tool's name, by entity or step."""
    manual: list[int] = []
    """Steps that a person will take."""
    wording: dict[str, str] = {}
    """Business words for a passage, by its place."""
    entities: list[Entity] | None = Field(default=None, max_length=200)
    """In place of those of the parse-case answer."""
    actions: list[Action] | None = Field(default=None, max_length=500)
    """Likewise."""
    give_up: bool = False


class Judgment(Model):
    """All that people, agents and the model have said about one case."""

    reading: Reading
    tools: dict[str, str | None] = {}
    """By `choice_key`. None if no tool will do."""
    values: dict[str, Any] = {}
    """From the user, at the gate."""
    worded_by_user: list[str] = []


def choice_key(place: str, kind: str) -> str:
    """A choice of tool holds only while the entity or action keeps its type."""
    return f"{place}:{kind}"
