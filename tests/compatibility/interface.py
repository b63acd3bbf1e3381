"""What programs may rely on, as `{owner: {member: whether a caller must give it}}`.

This runs under whichever release is installed, so it finds modules by the ends of their names.
"""

import importlib
import inspect
import pkgutil
import tempfile

import typer

import verbfleet


def module(*endings):
    names = (found.name for found in pkgutil.walk_packages(verbfleet.__path__, "verbfleet."))
    return importlib.import_module(next(name for name in names if name.endswith(endings)))


def interface():
    settings = module("verbfleet.settings").Settings
    verbs = module("verbs.registry").VERBS.values()
    found = {
        "settings": {f"VERBFLEET_{name.upper()}": False for name in settings.model_fields},
        "exports": dict.fromkeys(verbfleet.__all__, False),
        "class Job": dict.fromkeys([*verbfleet.Job.model_fields, "ended", "settled", "succeeded"], False),
        **{f"task {verb.task_name}": _fields(verb.request) for verb in verbs},
        **_controls(),
        **{f"tool {tool.tool_name}": _fields(tool) for tool in module("mcp.server").TOOLS},
        **_commands(typer.main.get_command(module("cli.main").build_app()), "verbfleet"),
        **_routes(settings),
    }
    assert all(hasattr(verbfleet, name) for name in found["exports"])
    for name, method in inspect.getmembers(verbfleet.Client, inspect.isfunction):
        if not name.startswith("_") or name in ("__init__", "__enter__", "__exit__"):
            found[f"Client.{name}"] = _arguments(method)
    return found


def _fields(model):
    return {field.alias or name: field.is_required() for name, field in model.model_fields.items()}


def _controls():
    return {
        f"task verbfleet.{name}": {f"{place} {argument}": True for place, argument in enumerate(arguments)}
        for name, arguments in module("tasks.controls").CONTROLS.items()
    }


def _arguments(function):
    found = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found[each.kind.description] = False
        else:
            name = each.name if each.kind is each.KEYWORD_ONLY else f"{place} {each.name}"
            found[name] = each.default is each.empty
    return found


def _commands(command, path):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments]
    found = {
        f"command {path}": {f"argument {place}": each.required for place, each in enumerate(arguments)}
        | {flag: each.required for each in options for flag in (*each.opts, *each.secondary_opts)}
    }
    for name, inner in getattr(command, "commands", {}).items():
        found |= _commands(inner, f"{path} {name}")
    return found


def _routes(settings):
    fleet_class = module(".jobs.fleet", ".fleet.fleet").Fleet
    with tempfile.TemporaryDirectory() as home, fleet_class(settings(home=home)) as fleet:
        paths = module("api.app").create_app(fleet).openapi()["paths"]
    return {
        f"route {method.upper()} {path}": {
            f"{each['in']} {each['name']}": each.get("required", False)
            for each in route.get("parameters", [])
        }
        for path, methods in paths.items()
        for method, route in methods.items()
    }
