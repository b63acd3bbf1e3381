"""The scope's connections: adding one, reading from one, and writing a run's output through one."""

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from verbfleet.errors import Conflict, NotFound, Refusal
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit, text_of
from verbfleet.schemas.connections import NewConnection, Write, source_from

router = APIRouter()


@router.get("/connections")
def connections_page(visit: SignedIn) -> Response:
    return _page(visit)


@router.post("/connections")
def add(visit: SignedIn, form: Posted) -> Response:
    given = {name: text_of(form, name).strip() or None for name in ("name", "url", "password_env", "header")}
    try:
        new = NewConnection.parse(given | {"writable": "writable" in form}, "the connection")
        visit.service.add_connection(new)
    except Refusal as refusal:
        # A URL that was refused may hold a password, which no page should show.
        typed = FormData([item for item in form.items() if item[0] != "url" or refusal.code != "url_invalid"])
        return _page(visit, problem_of(refusal).status, refusal.message, typed)
    return visit.go("connections")


@router.post("/connections/{connection}/remove")
def remove(visit: SignedIn, _: Posted, connection: str) -> Response:
    visit.service.remove_connection(connection)
    return visit.go("connections")


@router.post("/connections/{connection}/read")
def read(visit: SignedIn, form: Posted, connection: str) -> Response:
    """Runs a recipe that only shows the rows, and from which the editor can go on."""
    found = next((each for each in visit.service.connections() if each.name == connection), None)
    if found is None:
        raise NotFound("there is no such connection in this scope")
    recipe = {
        "recipe_id": "query",
        "title": f"Rows from {connection}",
        "goal": f"Read rows from the connection {connection}.",
        "steps": [{"step_id": "query", "sql": "select * from source"}],
    }
    inputs = {"source": source_from(found, text_of(form, "what").strip())}
    return visit.go("jobs", visit.service.submit("run-recipe", {"recipe": recipe, "inputs": inputs}).id)


@router.post("/jobs/{job_id}/write")
def write(visit: SignedIn, form: Posted, job_id: str) -> Response:
    """The same recipe on the very same inputs, so its steps come from the cache."""
    job = visit.service.job(job_id)
    if not (job.receipt and job.result):
        raise Conflict(f"job {job.id} has no outputs to write")
    given = {name: text_of(form, name).strip() for name in ("output", "to", "target", "mode")}
    keys = [key.strip() for key in text_of(form, "keys").split(",") if key.strip()]
    request = {
        "recipe": job.result["recipe_ref"],
        "inputs": job.result["inputs_ref"],
        "write": [Write.parse({**given, "keys": keys}, "the form").model_dump(exclude_defaults=True)],
    }
    return visit.go("jobs", visit.service.submit("run-recipe", request).id)


def _page(visit: Visit, status: int = 200, refusal: str = "", typed: FormData | None = None) -> Response:
    found = visit.service.connections()
    return visit.page(
        "connections.html", status=status, connections=found, refusal=refusal, typed=typed or {}
    )
