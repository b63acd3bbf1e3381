"""Calling a node directly, on JSON values."""

import json

from verbfleet.data.canonical import render_parts
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.ports import from_json
from verbfleet.data.steps import collecting_notes


def with_defaults(node_id, params):
    return {p.name: p.cast(params.get(p.name, p.default)) for p in builtin_nodes()[node_id].params}


def rendered(value, port_type):
    parts = [data for _, data in render_parts(value, port_type)]
    return parts[0] if len(parts) == 1 else b"[" + b",".join(part[1:-1] for part in parts) + b"]"


def run_node(node_id, values, params):
    """The outputs as the runtime holds them."""
    return builtin_nodes()[node_id].function(**values, **with_defaults(node_id, params))


def port_values(node_id, inputs):
    ports = builtin_nodes()[node_id].inputs
    return {p.name: from_json(inputs[p.name], p.port_type) for p in ports if p.name in inputs}


def rendered_outputs(node_id, outputs):
    return {p.name: rendered(outputs[p.name], p.port_type) for p in builtin_nodes()[node_id].outputs}


def call(node_id, *inputs, **params):
    """The outputs as JSON, and the `notes`. Inputs are given in the order of the node's ports."""
    names = (port.name for port in builtin_nodes()[node_id].inputs)
    with collecting_notes() as notes:
        outputs = run_node(node_id, port_values(node_id, dict(zip(names, inputs, strict=False))), params)
    texts = rendered_outputs(node_id, outputs)
    return {"notes": notes, **{port: json.loads(text) for port, text in texts.items()}}


def cells(*values, name="x"):
    return [{name: value} for value in values]


def column(rows, name="x"):
    return [row[name] for row in rows]
