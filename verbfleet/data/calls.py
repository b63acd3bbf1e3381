"""Calls a step's node, be it built in, a pack's or adopted, and checks the types of what it gives."""

import importlib
from typing import Any

import polars as pl

from verbfleet.data.adopted import adopted_node
from verbfleet.data.datasets.values import Dataset
from verbfleet.data.nodes.declare import node_function
from verbfleet.data.pack_nodes import pack_node
from verbfleet.data.ports import Outputs, from_json
from verbfleet.data.records.values import Records

Json = dict[str, Any]

ENTRY = "entry:"
"""Values are named `step.port`. An entry's name has this in front, since an output may share its port's."""
CLASSES = {"records": Records, "series": pl.Series, "dataset": Dataset}


def call_node(step: Json, inputs: Json) -> Outputs:
    node, port_types = step["node"], step["port_types"]
    if "source" in node:
        outputs = adopted_node(node["source"], node["function"], node["inputs"], port_types)(
            inputs, step["params"]
        )
    elif "inputs" in node:
        module, _, name = node["function"].partition(":")
        function = getattr(importlib.import_module(module), name)
        outputs = pack_node(function, node["inputs"], port_types)(**inputs, **step["params"])
    else:
        outputs = node_function(node["id"], node["function"])(**inputs, **step["params"])
    for port, port_type in port_types.items():
        _require_type(outputs[port], port_type)
    return {port: outputs[port] for port in port_types}


def _require_type(value: Any, port_type: str) -> None:
    if port_type not in CLASSES:
        from_json(value, port_type)
    elif not isinstance(value, CLASSES[port_type]):
        raise TypeError(f"the node gave a {type(value).__name__} for a {port_type} port")
