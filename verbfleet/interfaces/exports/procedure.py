"""A run as Procedure DSL `case_data`."""

import json

from verbfleet.interfaces.exports.run import RunRecord, RunStep
from verbfleet.interfaces.exports.wording import as_text, counted
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import PortType

PLATFORM = "verbfleet"
MAX_VALUE_LENGTH = 4000

# The format fixes these words. `case_data.GLOSSES` says what they mean.
PREPARE, PRODUCE, ASSEMBLE = "预处理", "主体生成", "装配"
INSPECT, DELIVER, IDEMPOTENT = "检验", "交付", "幂等"
EFFECTS = {
    **dict.fromkeys(("ingest", "clean", "date", "text", "filter", "shape"), PREPARE),
    **dict.fromkeys(("join", "agg", "sql"), ASSEMBLE),
    **dict.fromkeys(("validate", "eval"), INSPECT),
    "format": DELIVER,
}
TYPES: dict[PortType, str] = {
    "records": "Rows of named cells.",
    "dataset": "Rows under typed columns.",
    "file": "A file of rows.",
    "table": "Rows under a fixed list of columns.",
    "series": "A list of numbers.",
    "text": "Plain text.",
    "json": "Any JSON value.",
    "metrics": "Numbers by name.",
    "artifact": "A finished document.",
}
STATUSES = {"run": "Run", "reused": "Reused from an earlier run", "failed": "Failed", "not_run": "Not run"}


def case_data(run: RunRecord) -> JsonObject:
    job, recipe = run.job, run.recipe
    author = job.actor or PLATFORM
    numbers = {step_id: f"s{number}" for number, step_id in enumerate(run.steps, 1)}
    steps = [_step(run, step, numbers) for step in run.steps.values()]
    used = {item["type"] for step in steps for item in (*step["inputs"], *step["outputs"])}
    returned = [
        f"{s.id}.{port}" for s in run.steps.values() for port in s.readers if f"{s.id}.{port}" in run.ports
    ]
    procedure = {
        "id": "p1",
        "name": recipe.title,
        "purpose": recipe.goal,
        "category": "data recipe",
        "platform": PLATFORM,
        "author": author,
        "declarations": {
            "inputs": [
                {"type": s.input(port).port_type, "name": f"{s.id}.{port}", "desc": s.input(port).description}
                for s in run.steps.values()
                for port, source in s.sources.items()
                if source is None
            ],
            "resources": [],
            "returns": {"type": "json", "note": "The terminal outputs, by step and port."},
        },
        "type_registry": {name: {"extends": "json", "desc": TYPES[name]} for name in TYPES if name in used},
        "steps": steps,
        # Other renderers paste this text into HTML, so it holds only names, which cannot be markup.
        "return_row": {"arrow": "↩", "text": ", ".join(returned) if run.ports else "nothing"},
    }
    source = {
        "platform": PLATFORM,
        "author": author,
        "date": job.created_at.date().isoformat(),
        "url": None,
        "title": recipe.recipe_id,
        "excerpt": recipe.goal,
        "body_text": _outcome(run),
    }
    return {"page_title": recipe.title, "case_id": job.id, "source": source, "procedures": [procedure]}


def _outcome(run: RunRecord) -> str:
    job = run.job
    lines = [f"Job {job.id} ended {job.outcome or job.state}."]
    if job.error:
        lines.append(job.error.message)
    digests = ("input_sha256", "output_sha256", "receipt_sha256") if job.result else ()
    return "\n".join([*lines, *(f"{name}: {(job.result or {})[name]}" for name in digests)])


def _step(run: RunRecord, step: RunStep, numbers: dict[str, str]) -> JsonObject:
    category, _, action = step.step.node_id.partition(".")
    inputs = [
        _item(run, step.input(port).port_type, source or f"{step.id}.{port}", _origin(source, numbers))
        for port, source in step.sources.items()
    ]
    outputs = [
        _item(
            run,
            step.output(port).port_type,
            f"{step.id}.{port}",
            _destination(port, readers, numbers, f"{step.id}.{port}" in run.ports or not run.recipe.outputs),
        )
        for port, readers in step.readers.items()
    ]
    return {
        "id": numbers[step.id],
        "kind": "step",
        "intent": step.intent,
        "effect": EFFECTS.get(category, PRODUCE),
        "via": step.step.node_id,
        "action": f"{category}/{action}",
        "feature": IDEMPOTENT,
        "instruction": [
            *(
                ["config", f"{name} = {json.dumps(value, ensure_ascii=False)}"]
                for name, value in step.step.params.items()
            ),
            ["memo", STATUSES[step.report.status]],
            *(["memo", warning.message] for warning in run.job.warnings if warning.step_id == step.id),
        ],
        "inputs": inputs,
        "outputs": outputs,
        "focus": ["idx"] if step.report.status == "failed" else [],
    }


def _origin(source: str | None, numbers: dict[str, str]) -> str:
    if source is None:
        return "← 工序输入"
    step_id, _, port = source.partition(".")
    return f"← {numbers[step_id]}.{port}"


def _destination(port: str, readers: list[str], numbers: dict[str, str], is_kept: bool) -> str:
    return "→ " + (
        ", ".join(numbers[step_id] for step_id in dict.fromkeys(readers))
        or (f"返回 {port}" if is_kept else "-")
    )


def _item(run: RunRecord, port_type: PortType, name: str, anchor: str) -> JsonObject:
    return {"type": port_type, "name": name, "value": _value(run, port_type, name), "anchor": anchor}


def _value(run: RunRecord, port_type: PortType, name: str) -> str:
    """Text as it is. Anything else is described between angle brackets, as the format asks."""
    stored = run.ports.get(name)
    if (rows := run.rows(name)) is not None:
        columns = f": {', '.join(stored.columns)}" if stored and stored.columns else ""
        return f"<{clip(counted(rows, 'number' if port_type == 'series' else 'row') + columns, 400)}>"
    if stored is None:
        return f"<{port_type}>"
    if stored.parts or stored.size > MAX_VALUE_LENGTH:
        return f"<{port_type}, {counted(stored.size, 'byte')}>"
    return stored.value if isinstance(stored.value, str) else f"<{as_text(stored.value)}>"
