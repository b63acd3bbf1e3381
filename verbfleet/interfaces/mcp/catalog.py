"""Tools that show what a recipe can be made of."""

import json
from typing import Annotated

from pydantic import Field

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import NotFound
from verbfleet.interfaces.client.catalog import find_node
from verbfleet.interfaces.client.node_search import search_nodes
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Selects, Tool
from verbfleet.interfaces.mcp.bounds import select
from verbfleet.schemas.base import Pin, Ref
from verbfleet.schemas.canonical import JsonObject


class ListNodes(Tool):
    """The nodes that a recipe's steps can use, a signature each:
    `id(input ports) [parameters=defaults] -> (output ports) # summary`. Start here to write a recipe.
    """

    tool_name = "list-nodes"

    containing: Annotated[str, Field(max_length=200)] = ""
    """Only nodes whose signature holds this text, such as `ingest.`, or that do it, such as `merge`."""

    def call(self, transport: Transport) -> JsonObject:
        nodes = [node for node in transport.nodes() if not node.quarantined]
        found = [node for node in nodes if self.containing.lower() in node.signature.lower()]
        if self.containing.replace(" ", "").isalpha():
            found = [*search_nodes(self.containing, nodes), *found]
        return {"signatures": list(dict.fromkeys(node.signature for node in found))}


class DescribeNode(Tool):
    """One node in full: what each port and parameter means, and the values that are allowed."""

    tool_name = "describe-node"

    node_id: Ref

    def call(self, transport: Transport) -> JsonObject:
        return find_node(self.node_id, transport.nodes()).to_json()


class ShowExamples(Tool):
    """The bundled recipes, or one of them with its sample inputs: a model for a recipe of your own.
    Wherever a recipe is asked for, a bundled one's id will do.
    """

    tool_name = "show-examples"

    recipe_id: Ref | None = None

    def call(self, transport: Transport) -> JsonObject:
        bundled = bundled_recipes()
        if self.recipe_id is None:
            return {"goals": {name: example["recipe"]["goal"] for name, example in bundled.items()}}
        if self.recipe_id not in bundled:
            raise NotFound(f"no bundled recipe is called {self.recipe_id!r}; there are {', '.join(bundled)}")
        return {key: bundled[self.recipe_id][key] for key in ("recipe", "sample_inputs")}


class ReadNoun(Tool, Selects):
    """A stored document, by a pin that a job gave: a recipe, a run's inputs or a verb's product."""

    tool_name = "read-noun"

    pin: Pin

    def call(self, transport: Transport) -> JsonObject:
        return {"value": select(json.loads(transport.noun(self.pin)), self.pointer, self.offset)}
