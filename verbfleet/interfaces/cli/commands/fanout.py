"""Commands that spread many runs over the fleet."""

from pathlib import Path
from typing import Annotated

import typer

from verbfleet.interfaces.cli import options

app = typer.Typer()


@app.command(rich_help_panel="Recipes")
def batch(
    recipe: options.RecipeArgument,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="A case each. A folder stands for the files in it."),
    ],
    port: Annotated[
        str | None, typer.Option(help="The port that they feed. Unset, the one that -i and --inputs leave.")
    ] = None,
    files: options.Files = None,
    inputs: options.InputsFile = None,
    overrides: options.Overrides = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write manifest.json and a folder per case here.")
    ] = None,
    records_format: options.OutFormat = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Compute and prove every step afresh.")
    ] = False,
    personal_data: options.PersonalData = False,
    queue: options.Queue = None,
    as_json: options.Json = False,
) -> None:
    """Run a recipe on each of many files. Exits 1 if any case fails."""
    from verbfleet.interfaces.cli.cases import cases_field, save_batch
    from verbfleet.interfaces.cli.requests import inputs_field, recipe_field
    from verbfleet.interfaces.cli.session import Session, finish
    from verbfleet.schemas.inputs import RunInputs

    with Session() as session:
        recipe_value = recipe_field(session, recipe, overrides)
        shared = RunInputs.read(inputs_field(session, recipe_value, files, inputs) or {})
        shared.contains_personal_data |= personal_data
        cases = cases_field(session, recipe_value, paths, port, shared)
        job = session.perform(
            "run-batch", {"recipe": recipe_value, "cases": cases, "use_cache": not no_cache}, queue
        )
        if out and job.result:
            save_batch(session, job.result, out, records_format)
    try:
        finish(job, as_json)
    except typer.Exit as ended:
        raise typer.Exit(1 if job.result and job.result["failed"] else ended.exit_code) from None


@app.command(rich_help_panel="Recipes")
def tune(
    recipe: options.RecipeArgument,
    tries: Annotated[
        list[str],
        typer.Option(
            "--try",
            metavar="STEP.PARAM=VALUES",
            help="Numbers or choices as A,B,C or FROM:TO:STEP. For text and lists, repeat it for each value.",
        ),
    ],
    maximize: Annotated[
        list[str] | None, typer.Option(metavar="STEP.METRIC[=WEIGHT]", help="A metric to raise.")
    ] = None,
    minimize: Annotated[
        list[str] | None, typer.Option(metavar="STEP.METRIC[=WEIGHT]", help="A metric to lower.")
    ] = None,
    files: options.Files = None,
    inputs: options.InputsFile = None,
    overrides: options.Overrides = None,
    round_size: Annotated[int | None, typer.Option(metavar="N", help="Variants in a round; 25.")] = None,
    max_rounds: Annotated[int | None, typer.Option(metavar="N", help="The most rounds; 8.")] = None,
    patience: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after N rounds with no gain.")
    ] = None,
    target: Annotated[float | None, typer.Option(metavar="SCORE", help="Stop at this score.")] = None,
    best: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the best recipe here.")] = None,
    personal_data: options.PersonalData = False,
    queue: options.Queue = None,
    as_json: options.Json = False,
) -> None:
    """Try values for a recipe's parameters, and rank them by its metrics."""
    from verbfleet.interfaces.cli.candidates import candidates_field, save_recipe, weights_field
    from verbfleet.interfaces.cli.requests import inputs_field, plan_of, recipe_field
    from verbfleet.interfaces.cli.session import Session, finish

    weights = weights_field(maximize or (), minimize or ())
    bounds = {"round_size": round_size, "max_rounds": max_rounds, "patience": patience, "target": target}
    with Session() as session:
        recipe_value = recipe_field(session, recipe, overrides)
        request = {
            "baseline": recipe_value,
            "candidates": candidates_field(plan_of(session, recipe_value), tries),
            "weights": weights,
            "inputs": inputs_field(session, recipe_value, files, inputs, personal_data=personal_data),
            **{name: bound for name, bound in bounds.items() if bound is not None},
        }
        job = session.perform("tune-recipe", request, queue)
        if best and job.result:
            save_recipe(session, job.result["best_recipe_ref"], best)
    finish(job, as_json)
