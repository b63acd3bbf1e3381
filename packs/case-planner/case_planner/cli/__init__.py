"""The `case-planner` command."""

import io
import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from verbfleet import Client, Refusal, VerbfleetError

from case_planner.cli.requests import read_answer, request_of, sources_of
from case_planner.cli.session import Session, say

app = typer.Typer(
    help="From written test cases to the data and commands that run them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(name: str, metavar: str | None, summary: str) -> object:
    return typer.Option(name, metavar=metavar, help=summary, show_default=False)


@app.command()
def plan(
    out: Annotated[Path, _option("--out", "DIR", "Gets a folder for each case.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[CASE]...", help="Markdown, Gherkin, CSV or xlsx files; - for pasted text."),
    ] = None,
    tools: Annotated[Path | None, _option("--tools", "FILE", "The tools file.")] = None,
    requirements: Annotated[
        Path | None, _option("--requirements", "FILE", "A requirements document.")
    ] = None,
    context: Annotated[Path | None, _option("--context", "FILE", "A saved business-context.json.")] = None,
    case_ids: Annotated[list[str] | None, _option("--case", "ID", "A case in the case system.")] = None,
    plan_ids: Annotated[list[str] | None, _option("--plan", "ID", "All cases of a plan there.")] = None,
    encoding: Annotated[str | None, _option("--encoding", "NAME", "Of text files that are misread.")] = None,
    fresh: Annotated[bool, _option("--fresh", None, "Make new data.")] = False,
    ask_again: Annotated[bool, _option("--ask-again", None, "Use no earlier answer.")] = False,
    answers: Annotated[
        Path | None, _option("--answers", "DIR", "Recorded answers, as CASE/QUESTION.json.")
    ] = None,
    resume: Annotated[str | None, _option("--resume", "JOB", "Go on with this job.")] = None,
    patch: Annotated[Path | None, _option("--patch", "FILE", "The answer to its question.")] = None,
    question: Annotated[str | None, _option("--question", "ID", "Which question --patch answers.")] = None,
    actor: Annotated[str | None, _option("--as", "NAME", "Your name, for the job's journal.")] = None,
    as_json: Annotated[bool, _option("--json", None, "Print the job, and nothing else.")] = False,
) -> None:
    """Create the data that cases need, and bind the commands for their steps.

    Exit status: 0 done; 1 failed; 11 parse-case, 12 knowledge-build, 13 select-tool or 14 the gate awaits an answer.
    """  # noqa: E501
    is_given = bool(files or case_ids or plan_ids)
    if resume and (is_given or tools or requirements or context or fresh or ask_again):
        raise typer.BadParameter(
            "a job keeps the cases and options that it began with", param_hint="--resume"
        )
    if not resume and (patch or question):
        raise typer.BadParameter("name the job that asks, with --resume", param_hint="--patch")
    if not resume and not (is_given and tools):
        raise typer.BadParameter("give one or more cases and --tools, or --resume a job")
    if answers and not answers.is_dir():
        raise typer.BadParameter(f"there is no folder {answers}", param_hint="--answers")
    if out.exists() and not out.is_dir():
        raise typer.BadParameter(f"{out} is a file", param_hint="--out")
    with Client(actor=actor) as client:
        session = Session(client, out, answers)
        if resume:
            job = client.job(resume)
            if not job.verb.startswith("cases."):
                raise Refusal(f"job {job.id} is a {job.verb} job, and plans no case")
            if patch:
                job = session.answer(job, read_answer(patch), question)
        else:
            assert tools is not None
            sources = sources_of(files or [], case_ids or [], plan_ids or [], encoding)
            verb, request = request_of(sources, tools, requirements, context, encoding)
            job = client.submit(verb, request | {"fresh": fresh, "askAgain": ask_again})
        raise typer.Exit(session.finish(job, as_json=as_json))


@app.command()
def commands(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR/CASE...", help="Folders that `plan` wrote.")],
) -> None:
    """Print the filledCmd lines of planned cases as a shell script."""
    for folder in folders:
        path = folder / "manifest.json" if folder.is_dir() else folder
        try:
            manifest = json.loads(path.read_bytes())
            lines = [(step, "a person takes this step", "") for step in manifest["manualSteps"]]
            lines += [(each["step"], each["type"], each["filledCmd"]) for each in manifest["actions"]]
        except (OSError, ValueError, LookupError, TypeError):
            raise Refusal(f"{path} is not a manifest; name a folder that `plan` wrote") from None
        for step, label, command in sorted(lines, key=lambda line: line[0]):
            heading = shlex.quote(" ".join(f"# {manifest['case']}, step {step}: {label}".split()))
            print(f"printf '%s\\n' {heading} >&2\n{command}".rstrip())


@app.command()
def example(
    folder: Annotated[Path, typer.Argument(help="Where the example is put.")] = Path("shop-example"),
    port: Annotated[int, typer.Option(min=1, max=65535, help="The shop's port on 127.0.0.1.")] = 8377,
) -> None:
    """Start a small shop, and plan its six cases from recorded answers."""
    from case_planner.cli.example import run_example

    raise typer.Exit(run_example(folder, port))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="case-planner")
    except VerbfleetError as error:
        say(f"error[{error.code}]: {error.message}", to=sys.stderr)
        sys.exit(1)
