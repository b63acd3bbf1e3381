"""Write the reference pages for nodes, verbs and settings from their declarations; or --check them."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ByteSize

from verbfleet.data.nodes.declare import Node, builtin_nodes
from verbfleet.schemas.job import Job, Request
from verbfleet.settings import Settings
from verbfleet.verbs.registry import VERBS
from verbfleet.workflow.verb import Verb

DOCS = Path(__file__).resolve().parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `make docs` from the declarations in the source. -->"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in [headers, *rows]]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]]) if len(lines) > 1 else ""


def page(*blocks: str) -> str:
    return "\n\n".join(block for block in [NOTICE, *blocks] if block) + "\n"


def code(value: Any) -> str:
    return f"`{json.dumps(value, ensure_ascii=False)}`"


def node_section(node: Node) -> list[str]:
    contract = node.contract
    ports = [
        [side, f"`{port.name}`", port.port_type + ("" if port.required else ", optional"), port.description]
        for side, ports in (("in", contract.inputs), ("out", contract.outputs))
        for port in ports
    ]
    params = [
        [
            f"`{p.name}`",
            p.param_type,
            "required" if p.required else code(p.default),
            f"{p.description} {p.allowed}",
        ]
        for p in contract.params
    ]
    return [
        f"### {contract.node_id}",
        contract.summary,
        contract.details,
        table(["", "Port", "Type", "Holds"], ports),
        table(["Parameter", "Type", "Default", "Meaning"], params),
    ]


def nodes_page() -> str:
    nodes = builtin_nodes().values()
    index = [[f"[{n.node_id}](#{n.node_id.replace('.', '')})", n.contract.summary] for n in nodes]
    blocks = [
        "# Nodes",
        "[Values](values.md) has the rules that they all share.",
        table(["Node", "Does"], index),
    ]
    for category, members in groupby(nodes, lambda node: node.contract.category):
        blocks += [f"## {category}", *(block for node in members for block in node_section(node))]
    return page(*blocks)


def fields(model: type[BaseModel], without: Iterable[str] = ()) -> list[list[str]]:
    return [
        [
            f"`{name}`",
            "required" if field.is_required() else code(field.get_default(call_default_factory=True)),
            field.description or "",
        ]
        for name, field in model.model_fields.items()
        if name not in without
    ]


def verb_section(verb: Verb[Any]) -> list[str]:
    return [
        f"## {verb.name}",
        verb.summary,
        f"Task `{verb.task_name}`; ready outcome `{verb.ready_outcome}`; "
        f"at most {verb.max_elapsed_seconds:g} s.",
        table(["Request key", "Default", "Meaning"], fields(verb.request, without=Request.model_fields)),
        f"Its `result` has {', '.join(f'`{name}`' for name in verb.product.model_fields)}.",
        table(["Check", "Passes when"], ([f"`{name}`", text] for name, text in verb.checks.items())),
    ]


def verbs_page() -> str:
    job = [[f"`{name}`", field.description or ""] for name, field in Job.model_fields.items()]
    return page(
        "# Verbs",
        "A request is one JSON object, and unknown keys are refused. Wherever it takes a document, it also "
        "takes that document's pin (`sha256:<hex>`). `verbfleet schema VERB` prints its JSON Schema. "
        "Every request may have:",
        table(["Request key", "Default", "Meaning"], fields(Request)),
        *(block for verb in VERBS.values() for block in verb_section(verb)),
        "## The job",
        "Every verb answers with a job. Later releases only add keys to it.",
        table(["Key", "Meaning"], job),
    )


def settings_page() -> str:
    def default(value: Any) -> str:
        if value is None:
            return ""
        return f"`{value.human_readable(separator=' ') if isinstance(value, ByteSize) else value}`"

    rows = (
        [f"`VERBFLEET_{name.upper()}`", default(field.default), field.description or ""]
        for name, field in Settings.model_fields.items()
    )
    return page(
        "# Settings",
        "Each is an environment variable. `verbfleet.Client` also takes them as keyword arguments, in lower "
        "case and without the prefix. A size is a number of bytes, or text such as `512MiB`.",
        table(["Variable", "Default", "Meaning"], rows),
    )


if __name__ == "__main__":
    for name, text in {
        "nodes.md": nodes_page(),
        "verbs.md": verbs_page(),
        "settings.md": settings_page(),
    }.items():
        if "--check" not in sys.argv:
            (DOCS / name).write_text(text, encoding="utf-8")
        elif (DOCS / name).read_text(encoding="utf-8") != text:
            sys.exit(f"docs/reference/{name} does not match the code. Run `make docs`.")
