"""Commands that compile, check, run and compare recipes."""

from pathlib import Path
from typing import Annotated

import typer

from verbfleet.errors import Refusal, file_errors
from verbfleet.interfaces.cli import options

app = typer.Typer()


@app.command(rich_help_panel="Recipes")
def run(
    recipe: options.RecipeArgument,
    files: options.Files = None,
    inputs: options.InputsFile = None,
    overrides: options.Overrides = None,
    out: options.OutFolder = None,
    records_format: options.OutFormat = None,
    writes: Annotated[
        list[str] | None,
        typer.Option("--write", metavar="OUTPUT=CONNECTION:TARGET", help="Write to a table or a path."),
    ] = None,
    modes: Annotated[
        list[str] | None, typer.Option("--mode", metavar="replace|append|merge", help="How --write writes.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", metavar="COLUMN", help="A column by which a merge matches rows."),
    ] = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Compute and prove every step afresh.")
    ] = False,
    personal_data: options.PersonalData = False,
    full_proof: Annotated[
        bool, typer.Option("--full-proof", help="Prove datasets on every row, not on their heads.")
    ] = False,
    queue: options.Queue = None,
    as_json: options.Json = False,
) -> None:
    """Run a recipe, and show its steps and report."""
    from verbfleet.interfaces.cli.exchange import write_field
    from verbfleet.interfaces.cli.requests import inputs_field, run_fields
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        named = run_fields(session, recipe, overrides)
        given = inputs_field(session, named["recipe"], files, inputs, personal_data=personal_data)
        request = {**named, "inputs": given, "use_cache": not no_cache}
        request |= write_field(writes or [], modes or [], keys or [], records_format)
        job = session.perform(
            "run-recipe", request | ({"verify_equivalence": "full"} if full_proof else {}), queue
        )
        session.save(job, out, records_format)
    finish(job, as_json)


@app.command(rich_help_panel="Recipes")
def check(
    recipe: options.RecipeArgument,
    files: options.Files = None,
    inputs: options.InputsFile = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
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
    recipe: options.RecipeArgument,
    overrides: options.Overrides = None,
    emit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the standalone module here.")
    ] = None,
    json_only: Annotated[
        bool, typer.Option("--json-only", help="Leave the file readers out of that module.")
    ] = False,
    graph: Annotated[bool, typer.Option("--graph", help="Print the plan as a Mermaid flowchart.")] = False,
    as_json: options.Json = False,
) -> None:
    """Check a recipe without running it."""
    from verbfleet.interfaces.cli.requests import recipe_field
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        request = {"recipe": recipe_field(session, recipe, overrides)}
        job = session.perform("compile-recipe", request | ({"emit_readers": False} if json_only else {}))
        if emit and job.succeeded and job.result:
            with file_errors("write", emit):
                emit.write_bytes(b"".join(session.transport.blob(job.result["emitted_python_ref"])))
    if graph and job.succeeded and not as_json:
        typer.echo(job.details["mermaid"], nl=False)
    else:
        finish(job, as_json)


@app.command(rich_help_panel="Recipes")
def compare(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help=options.RECIPE_HELP)],
    variant: Annotated[
        str | None, typer.Argument(metavar="[VARIANT]", help="Likewise. Left out, it is BASELINE with --set.")
    ] = None,
    files: options.Files = None,
    inputs: options.InputsFile = None,
    overrides: options.Overrides = None,
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", metavar="COLUMN", help="A column that identifies a dataset's rows."),
    ] = None,
    queue: options.Queue = None,
    as_json: options.Json = False,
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
        job = session.perform("compare-runs", request | ({"keys": keys} if keys else {}), queue)
    finish(job, as_json)
