"""Turns RECIPE, `--set`, `-i` and `--inputs` into the fields of a request."""

import contextlib
import copy
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import Catalog
from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.engine.compiler.entries import ports_named
from verbfleet.engine.compiler.plan import Plan, compile_recipe
from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.session import Session
from verbfleet.interfaces.client.client import format_of, may_read_datasets
from verbfleet.schemas.canonical import JsonObject, is_pin, parse_json
from verbfleet.schemas.contract import Param
from verbfleet.schemas.inputs import RunInputs
from verbfleet.schemas.recipe import Recipe

HEAD_BYTES = 8 << 20


def recipe_field(session: Session, argument: str, overrides: Sequence[str] | None = None) -> Any:
    path = Path(argument)
    may_be_of_a_pack = not path.exists() and path.suffix.lower() not in ("", ".json", ".yaml", ".yml")
    if may_be_of_a_pack and (of_a_pack := session.transport.pack_recipes().get(argument)):
        recipe_value: Any = copy.deepcopy(of_a_pack)
    elif Path(argument).is_file() or not (is_pin(argument) or argument in bundled_recipes()):
        if not Path(argument).exists() and argument != "-":
            meant = closest(argument, bundled_recipes())
            hint = f"did you mean {meant}?" if meant else f"those are {', '.join(bundled_recipes())}"
            raise _usage(f"there is no file {argument}, and no bundled recipe of that name; {hint}")
        recipe_value = session.read(Path(argument))
        if not isinstance(recipe_value, dict):
            raise Refusal(f"{argument} is not a recipe: that is an object with steps", code="recipe_invalid")
    else:
        recipe_value = argument
    return _overridden(session, _document(session, recipe_value), overrides) if overrides else recipe_value


def _document(session: Session, recipe_value: Any) -> Any:
    if isinstance(recipe_value, str):
        stored = is_pin(recipe_value)
        return session.noun(recipe_value) if stored else copy.deepcopy(bundled_recipes()[recipe_value])
    return recipe_value


def _recipe_in(document: Any) -> Recipe:
    return Recipe.read(document.get("recipe", document) if isinstance(document, dict) else document)


def plan_of(session: Session, recipe_value: Any) -> Plan:
    catalog = Catalog(session.transport.nodes(), parse_queries=session.transport.parse_queries)
    return compile_recipe(_recipe_in(_document(session, recipe_value)), catalog)


def _overridden(session: Session, document: Any, overrides: Sequence[str]) -> JsonObject:
    recipe = _recipe_in(document)
    steps = {step.step_id: step for step in recipe.steps}
    params = {
        (node.node_id, param.name): param for node in session.transport.nodes() for param in node.params
    }
    for override in overrides:
        target, equals, text = override.partition("=")
        step_id, dot, name = target.partition(".")
        if not (equals and dot):
            raise _usage(f"--set takes STEP.PARAM=VALUE, not {override!r}")
        if step_id not in steps:
            raise _usage(f"--set {target}: there is no step {step_id!r}; the steps are {', '.join(steps)}")
        step = steps[step_id]
        step.params = {**step.params, name: param_value(text, params.get((step.node_id, name)))}
    samples = document.get("sample_inputs")
    return {"recipe": recipe.to_json(), "sample_inputs": samples} if samples else recipe.to_json()


def param_value(text: str, param: Param | None) -> Any:
    """Read by the parameter's type, so that `weights_csv=3.0` stays text. The compiler judges the result."""
    if param is not None and param.param_type == "str":
        return "\t" if text == r"\t" and "\t" in (param.choices or ()) else text
    if param is not None and param.param_type == "str_list" and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",")] if text else []
    try:
        return parse_json(text, "the value")
    except Refusal:
        return text


def inputs_field(
    session: Session,
    recipe: Any,
    files: Sequence[str] | None,
    inputs_file: Path | None,
    *,
    personal_data: bool = False,
    head_only: bool = False,
) -> JsonObject | None:
    if not (files or inputs_file):
        samples = _samples(session, recipe) if personal_data or head_only else None
        if samples is None:
            return None
        inputs = RunInputs.read(samples)
    else:
        inputs = RunInputs.read(session.read(inputs_file) if inputs_file else {})
    bindings = [binding.partition("=") for binding in files or ()]
    if bad := next(("".join(parts) for parts in bindings if not all(parts)), None):
        raise _usage(f"-i takes PORT=FILE, not {bad!r}")
    ports, paths = {port for port, _, _ in bindings}, [path for _, _, path in bindings]
    if len(ports) < len(bindings) or paths.count("-") > 1:
        raise _usage("-i may name each port once, and standard input once")
    for port, _, path in bindings:
        try:
            inputs.inputs[port] = _upload(session, path, head_only, may_read_datasets(recipe))
        except Refusal as refusal:
            raise Refusal(
                f"input {_full_name(session, recipe, port)}: {refusal.message}", code=refusal.code
            ) from None
    inputs.contains_personal_data |= personal_data
    return {**inputs.model_dump(exclude={"inputs"}, exclude_defaults=True), "inputs": inputs.inputs}


def _samples(session: Session, recipe: Any) -> Any:
    document = _document(session, recipe)
    namesake = bundled_recipes().get(_recipe_in(document).recipe_id, {})
    return document.get("sample_inputs") or namesake.get("sample_inputs")


def _upload(session: Session, name: str, head_only: bool, dataset: bool) -> JsonObject:
    if name == "-":
        return session.upload(sys.stdin.buffer, dataset=dataset)
    path = Path(name).expanduser()
    if head_only and format_of(path) in ("csv", "jsonl") and (head := _head(path)):
        return session.upload(io.BytesIO(head), format_of(path))
    return session.upload(path, dataset=dataset)


def _head(path: Path) -> bytes | None:
    """The first lines of a large plain text file. Anything else is sent whole, and cut in the sandbox."""
    with contextlib.suppress(OSError):
        if path.stat().st_size > HEAD_BYTES:
            with path.open("rb") as file:
                head = file.read(HEAD_BYTES)
            return None if b"\0" in head else head[: head.rfind(b"\n") + 1]
    return None


def _full_name(session: Session, recipe: Any, port: str) -> str:
    with contextlib.suppress(Refusal):
        entries = ports_named(plan_of(session, recipe), port)
        return " or ".join(entry.name for entry in entries if entry.port_type != "dataset") or port
    return port


def _usage(message: str) -> Refusal:
    return Refusal(message, code="usage")
