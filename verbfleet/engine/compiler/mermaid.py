"""A plan as a Mermaid flowchart. Only checked identifiers appear in it, never free text."""

from verbfleet.engine.compiler.plan import Plan


def mermaid(plan: Plan) -> str:
    # Numbered ids, because a step may be called `end` or `graph`, which Mermaid reserves.
    ids = {step_id: f"s{number}" for number, step_id in enumerate(plan.steps, 1)}
    lines = ["flowchart TD"]
    for step_id, step in plan.steps.items():
        here = ids[step_id]
        lines.append(f'{here}["{step_id}<br/>{step.contract.node_id}"]')
        lines += [
            f'{here}_{entry.port}[/"{entry.port}"/] --> {here}'
            for entry in step.entries
            if entry.port_type != "dataset"
        ]
        lines += [
            f't_{entry.port}[("{entry.port}")] --> {here}'
            for entry in step.entries
            if entry.port_type == "dataset"
        ]
        for port, source in step.wired.items():
            label = port if port == source.port else f"{source.port} → {port}"
            lines.append(f'{ids[source.step_id]} -->|"{label}"| {here}')
    return "\n    ".join(lines) + "\n"
