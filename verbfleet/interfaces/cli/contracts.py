"""Nodes, for a person at a terminal."""

import json
from collections.abc import Iterable

from verbfleet.interfaces.cli.terminal import out, plain, say, table
from verbfleet.schemas.contract import Contract


def show_catalog(contracts: Iterable[Contract]) -> None:
    """Plain lines: laying out a table would take longer than all the rest of this command."""
    nodes = list(contracts)
    width = max(len(node.node_id) for node in nodes)
    for node in nodes:
        mark = (
            "[quarantined] " if node.quarantined else "" if node.origin == "builtin" else f"[{node.origin}] "
        )
        say(plain(node.node_id.ljust(width), "bold"), mark + node.summary)
    say(plain("\nPorts and parameters: verbfleet nodes NODE", "dim"))


def show_contract(node: Contract) -> None:
    say(plain(node.node_id, "bold"), node.summary)
    if node.details:
        say(f"\n{node.details}")
    ports = [
        [side, port.name, port.port_type + ("" if port.required else " (optional)"), port.description]
        for side, ports in (("in", node.inputs), ("out", node.outputs))
        for port in ports
    ]
    params = [
        [
            p.name,
            p.param_type,
            "required" if p.required else json.dumps(p.default),
            f"{p.description} {p.allowed}",
        ]
        for p in node.params
    ]
    out.print(
        "", table(["", "port", "type", ""], ports), "", table(["parameter", "type", "default", ""], params)
    )
