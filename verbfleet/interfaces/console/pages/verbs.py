"""The fleet's verbs, and a form for each."""

from itertools import groupby

from fastapi import APIRouter, Response

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.forms import SchemaForm
from verbfleet.interfaces.console.visit import PostedWithFiles, SignedIn, Visit
from verbfleet.schemas.packs import VerbInfo

router = APIRouter(prefix="/verbs")


@router.get("")
def verbs_page(visit: SignedIn) -> Response:
    """Packs come first: the built-in verbs have pages that suit them better."""
    verbs = sorted(visit.service.verbs(), key=lambda verb: (not _pack_of(verb), _pack_of(verb)))
    faults = {pack.name: pack for worker in visit.service.packs() for pack in worker.packs if pack.error}
    groups = [(pack, list(own)) for pack, own in groupby(verbs, _pack_of)]
    return visit.page("verbs.html", groups=groups, faults=faults.values())


@router.get("/{name}")
def verb_page(visit: SignedIn, name: str) -> Response:
    verb = _verb(visit, name)
    return visit.page("verb.html", verb=verb, form=SchemaForm(verb.request_schema), refusal="")


@router.post("/{name}")
def send(visit: SignedIn, posted: PostedWithFiles, name: str) -> Response:
    verb = _verb(visit, name)
    form = SchemaForm(verb.request_schema)
    try:
        job = visit.service.submit(name, form.read(posted, visit.service))
    except VerbfleetError as error:
        problem = problem_of(error)
        return visit.page("verb.html", status=problem.status, verb=verb, form=form, refusal=problem.detail)
    return visit.go("jobs", job.id)


def _verb(visit: Visit, name: str) -> VerbInfo:
    visit.service.require_verb(name)
    return next(verb for verb in visit.service.verbs() if verb.name == name)


def _pack_of(verb: VerbInfo) -> str:
    return verb.name.rpartition(".")[0]
