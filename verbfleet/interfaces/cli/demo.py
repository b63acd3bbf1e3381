"""The demo: recipes on a temporary fleet, and variants of them that reuse the other worker's steps."""

import os
import tempfile
from pathlib import Path
from typing import Any

from rich.syntax import Syntax

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.cli.render import STYLES, show_job, show_value
from verbfleet.interfaces.cli.terminal import err, out, plain, say, table
from verbfleet.interfaces.client.client import Client
from verbfleet.schemas.documents import MAX_YAML_BYTES, read_document
from verbfleet.schemas.job import Job
from verbfleet.schemas.recipe import Recipe
from verbfleet.settings import Settings
from verbfleet.worker.local import LocalFleet

FIRST, SECOND = "worker-1", "worker-2"
BASELINE = "ab-candidate-selection"
TOUR = {"tabular-anomaly-triage": FIRST, "document-signal-digest": SECOND, BASELINE: FIRST}
CHANGED_STEP = "score_arm_b"
CHANGE = {"weights_csv": "11.5,0.012", "bias": -2.5}
WAIT_SECONDS = 300
FILES = Path(__file__).with_name("demo_files")


def run_demo() -> None:
    # The demo must never reach a real fleet that this shell is set up for.
    for name in [name for name in os.environ if name.upper().startswith("VERBFLEET_")]:
        del os.environ[name]
    with (
        tempfile.TemporaryDirectory(prefix="verbfleet-demo-", ignore_cleanup_errors=True) as home,
        LocalFleet(Settings(home=Path(home))) as fleet,
    ):
        with err.status("Starting a broker and two workers, which verify their code"):
            kind = fleet.start_broker(port=0)
            # A queue each, so that the demo can choose who runs what.
            fleet.processes.start([fleet.worker(name, 1, [name]) for name in (FIRST, SECOND)])
        say(f"A temporary fleet is up: {FIRST}, {SECOND} and a broker ({kind}).\n")
        with Client(home=fleet.home, broker_url=fleet.broker_url) as client:
            _show_queries(client)
            for recipe_id, worker in TOUR.items():
                out.rule(plain(f"{recipe_id} on {worker}", "bold"), align="left")
                show_job(_run(client, worker, recipe_id))
                out.print()
            _show_variant(client)
    say("\nThe fleet is stopped and its files are removed. To go on:\n")
    say("  verbfleet run query.sql -i orders=orders.csv       ", plain("# your own SQL and file", "dim"))
    say("  verbfleet run tabular-anomaly-triage --out results ", plain("# no broker needed", "dim"))
    say("  verbfleet nodes                                    ", plain("# what recipes are made of", "dim"))
    say("  verbfleet up                                       ", plain("# a fleet that stays up", "dim"))


def _show_queries(client: Client) -> None:
    out.rule(plain(f"SQL on four years of Seattle's weather, on {FIRST}", "bold"), align="left")
    recipe = read_document(FILES / "recipe.yaml", MAX_YAML_BYTES)
    for step in recipe["steps"]:
        say(plain(step["step_id"], "bold"))
        out.print(Syntax(step["sql"], "sql", theme="ansi_dark", word_wrap=True))
    inputs = {"weather": client.upload(FILES / "seattle-weather.csv")}
    show_job(_run(client, FIRST, recipe, inputs=inputs))
    out.print()
    out.rule(plain(f"The driest months instead, on {SECOND}", "bold"), align="left")
    recipe["steps"][-1]["sql"] = recipe["steps"][-1]["sql"].replace("rain_mm desc", "rain_mm")
    recipe["steps"][-1]["step_id"] = "driest"
    show_job(_run(client, SECOND, recipe, inputs=inputs))
    out.print()


def _show_variant(client: Client) -> None:
    out.rule(plain(f"A variant of {BASELINE} on {SECOND}", "bold"), align="left")
    say(
        f"Changed in {CHANGED_STEP}:",
        ", ".join(f"{name} = {value!r}" for name, value in CHANGE.items()),
        "\n",
    )
    bundle = bundled_recipes()[BASELINE]
    recipe = Recipe.read(bundle["recipe"])
    step = next(step for step in recipe.steps if step.step_id == CHANGED_STEP)
    step.params = {**step.params, **CHANGE}
    job = _run(client, SECOND, recipe.to_json(), inputs=bundle["sample_inputs"])

    rows = ([step.step_id, plain(step.status, STYLES[step.status]), step.computed_by] for step in job.steps)
    out.print(table(["step", "", "computed by"], rows))
    out.print()
    for step_id, ports in (job.outputs or {}).items():
        for port in (port for port in ports if port.endswith("_md")):
            show_value(f"{step_id}.{port}", ports[port])
    borrowed = sum(step.status == "reused" and step.computed_by == FIRST for step in job.steps)
    ran = sum(step.status == "run" for step in job.steps)
    say(plain("outputs", "dim"), job.receipt and job.receipt.output_sha256)
    say(plain(f"{job.worker} ran {ran} steps and reused {borrowed} that {FIRST} had computed.", "bold green"))


def _run(client: Client, worker: str, recipe: Any, **fields: Any) -> Job:
    job = client.submit("run-recipe", {"recipe": recipe, **fields, "meta": {"queue": worker}})
    try:
        job = client.wait(job, timeout=WAIT_SECONDS)
    except TimeoutError as error:
        raise VerbfleetError(f"the demo gave up: {error}") from None
    if not job.succeeded:
        show_job(job)
        raise VerbfleetError("a job of the demo did not succeed; `verbfleet doctor` may say why")
    return job
