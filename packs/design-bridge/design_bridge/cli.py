"""The `design-bridge` command. It is a client of whatever fleet the `VERBFLEET_*` variables describe."""

import io
import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from design_bridge.documents import FILE_NAMES
from design_bridge.documents.verb import Backend, Design
from verbfleet import Client, Job, Question, Refusal, VerbfleetError

BLOCKED, MISTYPED, WAITING = 1, 2, 3
MAX_DOCUMENT_BYTES = 1 << 20

Out = Annotated[Path, typer.Option(file_okay=False, help="The folder for the documents, pictures and page.")]
Json = Annotated[bool, typer.Option("--json", help="Print the job as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", help="Take the catalog's reading of the wish without asking.")]

app = typer.Typer(
    help="From a wish, and perhaps a photo, to a furnished room.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def run(
    out: Out,
    wish: Annotated[str | None, typer.Argument(help="What you want, in English or Chinese.")] = None,
    requirement: Annotated[Path | None, typer.Option(help="A requirement.json, in place of a wish.")] = None,
    image: Annotated[Path | None, typer.Option(help="A photo of the room.")] = None,
    edit_scope: Annotated[float | None, typer.Option(help="How much may change, from 0 to 1.")] = None,
    reference: Annotated[list[Path] | None, typer.Option(help="A picture whose look to follow.")] = None,
    renderer: Annotated[Backend, typer.Option(help="`diffusers` needs a worker with a GPU.")] = "preview",
    width: Annotated[int, typer.Option(help="Of the perspective, in pixels.")] = 1200,
    seed: Annotated[int, typer.Option(help="Another seed may give another layout.")] = 0,
    rounds: Annotated[int, typer.Option(help="The most rounds to run.")] = 3,
    target: Annotated[float, typer.Option(help="A round that scores this is the last.")] = 0.9,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Design a room."""
    if (wish is None) == (requirement is None):
        raise typer.BadParameter("give either a wish or --requirement")
    document = _read(requirement) if requirement else None
    request = {
        "text_prompt": wish,
        "requirement": document,
        "initial_image": image,
        "edit_scope": edit_scope,
        "reference_images": [
            *(_references(document, requirement) if requirement else ()),
            *(reference or ()),
        ],
        "renderer": renderer,
        "width": width,
        "seed": seed,
        "max_rounds": rounds,
        "target_score": target,
    }
    with Client() as client:
        _follow(client, client.submit("design.run", request), out, yes, as_json)


@app.command()
def resume(
    job: Annotated[str, typer.Argument(help="The job's id.")],
    out: Out,
    answer: Annotated[str | None, typer.Option(help="One of the choices, JSON, or @FILE.")] = None,
    question: Annotated[str | None, typer.Option(help="The id of the question that it answers.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Answer a job's question, wait for the job, and fetch its design."""
    with Client() as client:
        found = client.job(job)
        if found.verb != "design.run":
            raise Refusal(f"job {job} is a {found.verb} job, not a design")
        if answer is not None:
            found = client.answer(found, _value(answer), question_id=question)
        _follow(client, found, out, yes, as_json)


@app.command()
def catalog() -> None:
    """List the rooms, styles and furniture."""
    from design_bridge.catalog import FURNITURE, ROOMS, STYLES

    for heading, table in (("Rooms", ROOMS), ("Styles", STYLES), ("Furniture, in centimetres", FURNITURE)):
        typer.echo(heading)
        for key, entry in table.items():
            size = " x ".join(map(str, FURNITURE[key].size)).ljust(18) if key in FURNITURE else ""
            typer.echo(f"  {key:<20}{size}{', '.join(entry.names)}")


@app.command()
def schemas(out: Annotated[Path, typer.Argument(file_okay=False, help="The folder to write to.")]) -> None:
    """Write each document's JSON Schema."""
    out.mkdir(parents=True, exist_ok=True)
    for model, name in FILE_NAMES.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | model.model_json_schema()
        (out / name.replace(".json", ".schema.json")).write_text(json.dumps(schema, indent=1) + "\n")


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}", code="file_unreadable") from None
    if len(data) > MAX_DOCUMENT_BYTES:
        raise Refusal(f"{path} is larger than {MAX_DOCUMENT_BYTES:,} bytes", code="too_large")
    try:
        return json.loads(data)
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not JSON: {error}") from None


def _references(requirement: Any, path: Path) -> list[Path]:
    """They are named relative to the requirement's file. The fleet reports whatever is misshapen."""
    match requirement:
        case {"style_preferences": {"reference_images": [*names]}}:
            return [path.parent / name for name in names if isinstance(name, str)]
    return []


def _value(answer: str) -> Any:
    if answer.startswith("@"):
        return _read(Path(answer[1:]))
    try:
        return json.loads(answer)
    except ValueError:
        return answer.strip()


def _follow(client: Client, job: Job, out: Path, yes: bool, as_json: bool) -> None:
    while (job := client.wait(job)).question:
        question = job.question
        if yes and question.name == "wish" and not question.diagnostics:
            if unread := question.context["not_in_suggested"]:
                typer.echo(f"warning: the reading leaves out these words: {', '.join(unread)}", err=True)
            job = client.answer(job, question.context["suggested"])
        elif sys.stdin.isatty() and not as_json:
            job = _ask(client, job, question)
        else:
            break
    if job.succeeded:
        _save(client, Design.model_validate(job.result), out)
    typer.echo(
        job.model_dump_json(indent=2) if as_json else _summary(job, out), err=bool(job.error) and not as_json
    )
    raise typer.Exit(0 if job.succeeded else WAITING if job.question else BLOCKED)


def _ask(client: Client, job: Job, question: Question) -> Job:
    typer.echo(_shown(question))
    suggested = question.context.get("suggested")
    while True:
        try:
            if suggested is None:
                return client.answer(job, _value(typer.prompt("Answer")))
            typed = typer.prompt("Press Enter to take that, or give JSON or @FILE", "", show_default=False)
            return client.answer(job, _value(typed) if typed else suggested)
        except Refusal as refusal:
            if refusal.code == "conflict":  # Somebody else has answered.
                return client.job(job)
            typer.echo(refusal.message, err=True)


def _shown(question: Question) -> str:
    lines, context = [str(fault.get("message")) for fault in question.diagnostics], question.context
    if question.name == "wish":
        lines += [
            "Matching words alone reads the wish as:",
            json.dumps(context["suggested"], ensure_ascii=False),
        ]
        lines += (
            [f"It leaves out: {', '.join(context['not_in_suggested'])}"]
            if context["not_in_suggested"]
            else []
        )
    elif choices := question.answer_schema.get("enum"):
        lines += [question.prompt, f"One of: {', '.join(choices)}"]
        lines += [f"Similar: {', '.join(context['similar'])}"] if context.get("similar") else []
    else:
        lines += [question.prompt, f"As JSON, such as {EXAMPLES.get(question.name, '{}')}"]
    return "\n".join(lines)


EXAMPLES = {
    "furniture_size": '{"width": 1.5, "depth": 0.6, "height": 1.2}',
    "fixture": '{"position": {"x": 2, "y": 1.5}, "size": {"width": 0.4, "depth": 0.4}}',
}


def _summary(job: Job, out: Path) -> str:
    if job.question:
        command = f"design-bridge resume {job.id} --out {shlex.quote(str(out))}"
        ways = [f"  {command} --question {job.question.id} --answer ANSWER"]
        ways += [f"  {command} --yes"] if job.question.name == "wish" else []
        return "\n".join([_shown(job.question), "The job waits. Go on with:", *ways])
    if not job.succeeded:
        cause = f": {job.error.message} ({job.error.code})" if job.error else ""
        return f"{job.outcome or job.state}{cause}\njob {job.id}"
    design = Design.model_validate(job.result)
    lines = ["Round  Roles            Layout  Style  Novelty  Weighted"]
    for each in design.rounds:
        layout, style, novelty = (score for _, score in each.scores)
        lines.append(
            f"{each.round:<7}{', '.join(each.assigned_agents):<17}{layout:<8.2f}{style:<7.2f}{novelty:<9.2f}"
            f"{each.weighted_score:.3f}{'  best' if each.round == design.best_round else ''}"
        )
    lines += [f"warning: {warning.message}" for warning in job.warnings]
    return "\n".join([*lines, f"Open {out / 'index.html'} (job {job.id})"])


def _save(client: Client, design: Design, out: Path) -> None:
    blobs = filter(None, [design.perspective, design.floor_plan, design.page, *design.files])
    files = {Path(blob.name or "").name: blob for blob in blobs}
    out.mkdir(parents=True, exist_ok=True)
    for name, blob in files.items():
        (out / name).write_bytes(client.download(blob))
    # An earlier design's would pass for this one's.
    for name in {*FILE_NAMES.values(), "floor_plan.png"} - files.keys():
        (out / name).unlink(missing_ok=True)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # Under an ASCII locale, Chinese terms could not be printed.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="design-bridge")
    except VerbfleetError as error:
        typer.echo(f"error: {error.message} ({error.code})", err=True)
        sys.exit(MISTYPED if error.code == "file_unreadable" else BLOCKED)
    except OSError as error:
        typer.echo(f"error: cannot write {error.filename}: {error.strerror}", err=True)
        sys.exit(BLOCKED)
