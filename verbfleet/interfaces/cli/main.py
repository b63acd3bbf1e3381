"""The `verbfleet` command."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys
from typing import Annotated

import typer

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.cli import commands

USAGE_ERRORS = ("usage", "file_unreadable")
FIRST = ("recipes", "catalog", "jobs")
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"verbfleet {version('verbfleet')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def build_app(only: str | None = None) -> typer.Typer:
    """With `only`, a command's name, the modules after the one that has it are not loaded."""
    app = typer.Typer(
        name="verbfleet",
        help="Run data recipes on sandboxed workers that reuse steps and keep a receipt of each run.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in dict.fromkeys([*FIRST, *(module.name for module in pkgutil.iter_modules(commands.__path__))]):
        group: typer.Typer = importlib.import_module(f"{commands.__name__}.{name}").app
        app.add_typer(group)
        if any(only == (c.name or getattr(c.callback, "__name__", "")) for c in group.registered_commands):
            break
    return app


def main() -> None:
    # Imports make many objects and little garbage. Looking through them, then and at exit, costs a fifth.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Under an ASCII locale, printing a user's text would otherwise raise.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        build_app(*sys.argv[1:2])(prog_name="verbfleet")
    except VerbfleetError as error:
        from verbfleet.interfaces.cli.terminal import show_error

        show_error(error.code, error.message, error.diagnostics)
        sys.exit(2 if error.code in USAGE_ERRORS else 1)
