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
from verbfleet.interfaces.cli.exchange import source_in
from verbfleet.interfaces.cli.session import Session
from verbfleet.interfaces.client.client import format_of, may_read_datasets
from verbfleet.interfaces.client.manifests import SUFFIXES
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, is_pin, parse_json
from verbfleet.schemas.contract import Param
from verbfleet.schemas.inputs import RunInputs
from verbfleet.schemas.published import parse_reference
from verbfleet.schemas.recipe import Recipe

HEAD_BYTES = 8 << 20


def recipe_field(session: Session, argument: str, overrides: Sequence[str] | None = None) -> Any:
    path = Path(argument)
    may_be_of_a_pack = not path.exists() and path.suffix.lower() not in ("", ".json", ".yaml", ".yml")
    if may_be_of_a_pack and (of_a_pack := session.transport.pack_recipes().get(argument)):
        recipe_value: Any = copy.deepcopy(of_a_pack)
    elif _is_file(session, argument):
        recipe_value = session.read(Path(argument))
        if not isinstance(recipe_value, dict):
            raise Refusal(f"{argument} is not a recipe: that is an object with steps", code="recipe_invalid")
    else:
        recipe_value = argument
    return _overridden(session, _document(session, recipe_value), overrides) if overrides else recipe_value


def _is_file(session: Session, argument: str) -> bool:
    """False for a recipe that the fleet holds. What is neither is refused."""
    if argument == "-" or (Path(argument).exists() and not Path(argument).is_dir()):
        return True
    if is_pin(argument) or argument in bundled_recipes():
        return False
    published = []
    if parse_reference(argument) and Path(argument).suffix.lower() not in SUFFIXES:
        published = [each.name for each in session.recipes()]
        if argument in published or "@" in argument:
            return False
    if Path(argument).exists():
        return True
    meant = closest(argument, known := [*published, *bundled_recipes()])
    hint = f"did you mean {meant}?" if meant else f"those are {clip(', '.join(known), 500)}"
    raise _usage(f"there is no file {argument}, and no published or bundled recipe of that name; {hint}")


def run_fields(session: Session, argument: str, overrides: Sequence[str] | None) -> JsonObject:
    """A published recipe keeps its name under `--set`, so that the job records its version."""
    given = recipe_field(session, argument)
    if not overrides:
        return {"recipe": given}
    changed = _overridden(session, _document(session, given), overrides)
    if not isinstance(given, str) or is_pin(given) or given in bundled_recipes():
        return {"recipe": changed}
    steps = {step.step_id: step.params for step in _recipe_in(changed).steps}
    targets = [override.partition("=")[0].split(".", 1) for override in overrides]
    return {"recipe": given, "overrides": {f"{step}.{name}": steps[step][name] for step, name in targets}}


def _document(session: Session, recipe_value: Any) -> Any:
    if not isinstance(recipe_value, str):
        return recipe_value
    if recipe_value in bundled_recipes():
        return copy.deepcopy(bundled_recipes()[recipe_value])
    return session.noun(recipe_value) if is_pin(recipe_value) else session.recipe(recipe_value).document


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
            inputs.inputs[port] = source_in(session, path) or _upload(
                session, path, head_only, may_read_datasets(recipe)
            )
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
