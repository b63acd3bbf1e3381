"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

RECIPE_HELP = "A JSON, YAML or SQL file, a published NAME or NAME@VERSION, a bundled recipe's id, or a pin."

RecipeArgument = Annotated[str, typer.Argument(metavar="RECIPE", help=RECIPE_HELP)]
JobArgument = Annotated[str, typer.Argument(metavar="ID", help="A job's id.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else on standard output.")]
Actor = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Who is acting. Over HTTP the token decides.")
]
Queue = Annotated[str | None, typer.Option(metavar="NAME", help="The queue to send the job to.")]
Files = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="PORT=FILE",
        help="Feed a port from a file, folder or glob, - (standard input), or CONNECTION:QUERY or :PATH.",
    ),
]
InputsFile = Annotated[
    Path | None, typer.Option("--inputs", metavar="FILE.json", help="A JSON object of values by port.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="STEP.PARAM=VALUE", help="Change a parameter.")
]
OutFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write outputs.json and a file per output here.")
]
OutFormat = Annotated[
    Literal["csv", "plain-csv", "jsonl", "parquet", "xlsx"] | None,
    typer.Option(
        "--format",
        help="How --out writes rows. Unset, records as csv and datasets as parquet. "
        "csv guards against "
        "spreadsheet formulas, and plain-csv changes no cell.",
    ),
]
PersonalData = Annotated[
    bool, typer.Option("--personal-data", help="Keep these inputs out of the shared cache.")
]
