"""Commands that compile, check, run and compare recipes."""

from pathlib import Path
from typing import Annotated

import typer

from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.options import (
    RECIPE_HELP,
    Files,
    InputsFile,
    Json,
    OutFolder,
    OutFormat,
    Overrides,
    Queue,
    RecipeArgument,
)

app = typer.Typer()


@app.command(rich_help_panel="Recipes")
def run(
    recipe: RecipeArgument,
    files: Files = None,
    inputs: InputsFile = None,
    overrides: Overrides = None,
    out: OutFolder = None,
    records_format: OutFormat = "csv",
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Compute and prove every step afresh.")
    ] = False,
    personal_data: Annotated[
        bool, typer.Option("--personal-data", help="Keep these inputs out of the shared cache.")
    ] = False,
    queue: Queue = None,
    as_json: Json = False,
) -> None:
    """Run a recipe, and show its steps and report."""
    from verbfleet.interfaces.cli.requests import inputs_field, recipe_field
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        recipe_value = recipe_field(session, recipe, overrides)
        given = inputs_field(session, recipe_value, files, inputs, personal_data=personal_data)
        job = session.perform(
            "run-recipe", {"recipe": recipe_value, "inputs": given, "use_cache": not no_cache}, queue
        )
        session.save(job, out, records_format)
    finish(job, as_json)


@app.command(rich_help_panel="Recipes")
def check(
    recipe: RecipeArgument,
    files: Files = None,
    inputs: InputsFile = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Try a recipe on the head of each file, to catch a wrong column early."""
    from verbfleet.interfaces.cli.requests import inputs_field, recipe_field
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        recipe_value = recipe_field(session, recipe, overrides)
        given = inputs_field(session, recipe_value, files, inputs, head_only=True)
        job = session.perform(
            "compile-recipe", {"recipe": recipe_value, "inputs": given or {}, "emit_python": False}
        )
    finish(job, as_json)


@app.command("compile", rich_help_panel="Recipes")
def compile_(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    emit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the standalone module here.")
    ] = None,
    graph: Annotated[bool, typer.Option("--graph", help="Print the plan as a Mermaid flowchart.")] = False,
    as_json: Json = False,
) -> None:
    """Check a recipe without running it."""
    from verbfleet.interfaces.cli.requests import recipe_field
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        job = session.perform("compile-recipe", {"recipe": recipe_field(session, recipe, overrides)})
        if emit and job.succeeded and job.result:
            try:
                emit.write_bytes(b"".join(session.transport.blob(job.result["emitted_python_ref"])))
            except OSError as error:
                raise Refusal(f"cannot write {emit}: {error.strerror}", code="file_unwritable") from None
    if graph and job.succeeded and not as_json:
        typer.echo(job.details["mermaid"], nl=False)
    else:
        finish(job, as_json)


@app.command(rich_help_panel="Recipes")
def compare(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help=RECIPE_HELP)],
    variant: Annotated[
        str | None, typer.Argument(metavar="[VARIANT]", help="Likewise. Left out, it is BASELINE with --set.")
    ] = None,
    files: Files = None,
    inputs: InputsFile = None,
    overrides: Overrides = None,
    queue: Queue = None,
    as_json: Json = False,
) -> None:
    """Run two recipes, and show what changed and why. --set applies to the variant."""
    from verbfleet.interfaces.cli.requests import inputs_field, recipe_field
    from verbfleet.interfaces.cli.session import Session, finish

    if not (variant or overrides):
        raise Refusal("give a VARIANT, or make one with --set", code="usage")
    with Session() as session:
        request = {
            "baseline": recipe_field(session, baseline),
            "variant": recipe_field(session, variant or baseline, overrides),
        }
        request["inputs"] = inputs_field(session, request["baseline"], files, inputs)
        job = session.perform("compare-runs", request, queue)
    finish(job, as_json)
