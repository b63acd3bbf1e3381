"""Forms drawn from a pack's schemas, and a workflow's pages."""

import io
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.support.console import MARKUP, Tags
from verbfleet import BlobRef, Flow, Pack
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.packs import InstalledPacks
from verbfleet.settings import Settings

pack = Pack("forms", version="1")


class Size(BaseModel):
    width: float = 1
    depth: float = 2


class Room(BaseModel):
    wish: str
    budget: Decimal
    size: Size
    tags: list[str]
    margin: Size = Size(width=5, depth=6)
    photo: BlobRef | None = None
    furnished: bool = True


@pack.verb("echo")
def echo(flow: Flow, request: Room) -> Room:
    return request


@pack.verb("show")
def show(flow: Flow, request: dict) -> dict:
    return request


@pack.verb("pick")
def pick(flow: Flow, request: dict) -> dict:
    flow.step(MARKUP, lambda: {MARKUP: flow.save(MARKUP.encode(), f"{MARKUP}.html").to_json()})
    return {"picked": flow.ask(MARKUP + "?", Literal["a", MARKUP], prompt=MARKUP, context={MARKUP: MARKUP})}


@pack.verb("parent")
def parent(flow: Flow, request: dict) -> dict:
    return flow.call("child", "forms.pick", {}).result


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(Settings(home=tmp_path_factory.mktemp("forms")), packs=InstalledPacks([pack])) as fleet:
        yield fleet


def test_a_form_sends_what_it_shows_and_keeps_what_was_typed_if_that_does_not_fit(person, service):
    someone = person()
    typed = {"/wish": MARKUP, "/budget": "0.10", "/size/width": "1", "/size/depth": "2"}
    typed |= {"/margin/width": "7", "/margin/depth": "6"}
    refused = someone.post("/verbs/forms.echo", typed | {"/size/width": "wide"})
    assert refused.status_code == 422 and MARKUP in [
        tag.get("value") for tag in Tags(refused.text).named("input")
    ]

    sent = someone.post("/verbs/forms.echo", typed, files={"/photo": ("room.png", b"picture")})
    result = service.wait(sent.url.path.rpartition("/")[2], 60).result
    assert b"".join(service.blob(result.pop("photo")["$blob"])) == b"picture"
    assert result == {
        "wish": MARKUP,
        "budget": "0.10",
        "size": {"width": 1, "depth": 2},
        "tags": [],
        "margin": {"width": 7, "depth": 6},
        "furnished": False,
    }
    (picture,) = (
        tag["src"] for tag in Tags(someone.get(sent.url).text).named("img") if "/files/" in tag["src"]
    )
    assert someone.get(picture.removeprefix("/console")).headers["content-type"] == "image/png"


def test_every_verb_has_a_form(person, service):
    someone = person()
    for verb in service.verbs():
        assert someone.get(f"/verbs/{verb.name}").status_code == 200
    assert someone.get("/verbs/forms.nothing").status_code == 404


def test_a_childs_question_is_reached_from_its_parent_and_a_packs_text_stays_text(person, service):
    someone, job = person(), service.wait(service.submit("forms.parent", {}).id, 60)
    path = f"/jobs/{job.question.job_id}"
    above, below = Tags(someone.get(f"/jobs/{job.id}").text), Tags(someone.get(path).text)
    assert f"/console{path}" in [link["href"] for link in above.named("a")]
    for page in (above, below):
        page.require_inert()
        assert MARKUP in page.text
    (file,) = (link["href"] for link in below.named("a") if "/files/" in link["href"])
    assert someone.get(file.removeprefix("/console")).headers["content-type"] == "application/octet-stream"
    someone.post(f"{path}/answer", {"question_id": job.question.id, "/answer": MARKUP})
    assert service.wait(job.id, 60).result == {"picked": MARKUP}


def test_a_field_for_text_or_a_document_takes_either_as_it_is_typed(person, service):
    someone = person()
    for typed, goal in (("Count the orders", "Count the orders"), ('{"goal": "Sum"}', {"goal": "Sum"})):
        sent = someone.post("/verbs/compose-recipe", {"/goal": typed})
        assert service.request(sent.url.path.rpartition("/")[2])["goal"] == goal


def test_a_product_is_drawn_as_pictures_fields_and_tables(person, service):
    picture = {"$blob": service.upload(io.BytesIO(b"<svg/>")), "name": "plan.svg"}
    product = {"floor_plan": picture, "rounds": [{"best_score": 0.75, "note": MARKUP}], "odd": [[1], {}]}
    someone, job = person(), service.wait(service.submit("forms.show", product).id, 60)
    page = Tags(html := someone.get(f"/jobs/{job.id}").text)
    page.require_inert()
    assert ">Best score</th>" in html and "<td>0.75</td>" in html
    shown = someone.get(page.named("img")[-1]["src"].removeprefix("/console"))
    assert (shown.content, shown.headers["content-security-policy"]) == (b"<svg/>", "sandbox")
