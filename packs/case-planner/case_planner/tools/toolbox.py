"""From a tools file to the tools themselves."""

import json
from collections import Counter
from typing import Any

from verbfleet import Flow, Refusal

from case_planner.base import clip
from case_planner.tools.declared import OpenApi, Target, Tool, Toolbox, ToolsFile


def open_toolbox(flow: Flow, file: ToolsFile) -> Toolbox:
    """A step. A fault in the file is found here, before anybody is asked anything."""
    from case_planner.tools.openapi import tools_of

    tools: list[Tool] = []
    for entry in file.tools:
        tools += [entry] if isinstance(entry, Tool) else tools_of(_spec(flow, entry.openapi), entry.openapi)
    if twice := [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]:
        raise Refusal(f"two tools are called {twice[0]!r}; rename one, or list an API's operations in `only`")
    targets = find_targets(flow, sorted({tool.connection for tool in tools}))
    for tool in tools:
        if (kind := targets[tool.connection].kind) not in (
            ("sqlite", "postgresql") if tool.sql else ("http",)
        ):
            needed = "a database" if tool.sql else "an HTTP service"
            raise Refusal(
                f"the tool {tool.name} needs {needed}, and the connection {tool.connection} is {kind}"
            )
    return Toolbox(tools=tools, terms=file.terms)


def find_targets(flow: Flow, names: list[str]) -> dict[str, Target]:
    """A step, for each round: a connection may be mended while a case waits."""
    facts = set(Target.model_fields)
    return {name: Target.model_validate(flow.connection(name).model_dump(include=facts)) for name in names}


def parse_spec(text: str | bytes, name: str) -> Any:
    """JSON or YAML. A description in YAML often has bare dates, and status codes as keys."""
    import yaml

    try:
        return json.loads(text)
    except ValueError:
        try:
            return json.loads(json.dumps(yaml.safe_load(text), default=str))
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise Refusal(f"{name} is neither JSON nor YAML: {clip(str(error))}") from None


def _spec(flow: Flow, source: OpenApi) -> Any:
    if isinstance(source.spec, dict):
        return source.spec
    if source.spec_path is None:
        raise Refusal(
            f"the OpenAPI tools of {source.connection} need `specPath`, or in `spec` the description itself: "
            "only the command line reads it from a file"
        )
    response = flow.request(source.connection, "GET", source.spec_path, timeout=source.timeout)
    if not response.is_success:
        raise Refusal(f"{source.connection} answered {response.status_code} for {source.spec_path}")
    return parse_spec(response.content, source.spec_path)
