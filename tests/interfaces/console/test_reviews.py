"""From a proposal to the catalog, and from one version of a node to the next."""

import json
import re

from tests.interfaces.console.test_failures import id_of, listed
from tests.interfaces.console.test_pages import cards, text_of
from tests.support.console import Tags, node_draft, settled, waiting_review

RECIPE = {
    "recipe_id": "capped",
    "title": "Capped",
    "goal": "Cap twice.",
    "steps": [
        {"step_id": "first", "node_id": "series.cap"},
        {"step_id": "second", "node_id": "series.cap", "in": {"values": "first.values"}},
    ],
}


def decided(someone, service, review, decision="accept", notes=""):
    verdict = {"question_id": review.question.id, "decision": decision, "notes": notes}
    someone.post(f"/jobs/{review.id}/answer", verdict)
    return service.wait(review.id, 60)


def press(someone, job, label):
    forms = re.findall(
        r'<form method="post" action="/console([^"]+)">(.*?)</form>', someone.get(f"/jobs/{job.id}").text
    )
    action, body = next(form for form in forms if f">{label}</button>" in form[1])
    return someone.post(action, {field["name"]: field["value"] for field in Tags(body).named("input")})


def inbox(someone):
    return re.findall(r'id="job-([\w-]+)"', someone.get("/inbox").text)


def test_versions_of_a_node_are_adopted_previewed_rolled_back_and_restored(person, service):
    owner, submitter = person("owner"), person("sender", "submit")
    first = decided(owner, service, waiting_review(service, node_draft()))
    assert (inbox(owner), inbox(submitter)) == ([first.id], [])
    press(owner, first, "Adopt into the catalog")
    old_run = settled(service, "run-recipe", {"recipe": RECIPE, "inputs": {"values": [3, 50]}})
    assert inbox(owner) == []

    draft = node_draft()  # The same source, with another default.
    draft["params"][0]["default"], draft["test_cases"][1]["expected"] = 7, {"values": [1, 5, 7]}
    second = decided(owner, service, waiting_review(service, draft))
    page = text_of(owner.get(f"/jobs/{second.id}"))
    assert "another version is adopted" in page and re.search(
        r"-parameter limit: int = 10.*\+parameter limit: int = 7", page
    )
    assert inbox(owner) == [second.id]
    assert owner.post(f"/jobs/{second.id}/adopt").status_code == 409
    press(owner, second, "Adopt this version")

    shorter = service.wait(id_of(owner.post(f"/jobs/{old_run.id}/outputs/first.values")), 60)
    assert shorter.outputs == {"first": {"values": [3, 10]}}
    fields = Tags(owner.get(f"/jobs/{old_run.id}?step=first").text).named("input")
    assert next(field["value"] for field in fields if field["name"] == "/params/limit") == "10"

    assert "The catalog has a later version" in text_of(owner.get(f"/jobs/{first.id}")) and inbox(owner) == []
    press(owner, first, "Roll back to this version")
    assert service.quarantine("series.cap").params[0].default == 10
    stopped = settled(service, "run-recipe", {"recipe": RECIPE, "inputs": {"values": [3, 50]}})
    assert listed(owner, "state=failed") == [stopped.id]
    assert [tone for tone, _ in cards(owner.get(f"/jobs/{stopped.id}"))] == ["failed", "failed"]

    third = service.wait(id_of(press(owner, first, "Review it again")), 60)
    third = decided(owner, service, third, notes="A false alarm.")
    assert inbox(owner) == [third.id]
    press(owner, third, "Adopt it again")
    assert service.wait(id_of(press(owner, stopped, "Retry")), 60).outputs == {"second": {"values": [3, 10]}}


def test_a_revision_keeps_the_notes_the_draft_and_its_reviewer(person, service):
    author, reviewer = person("author", "review"), person("reviewer", "review")
    proposal = settled(service, "propose-node", {"need": "a cap", "draft": node_draft()})
    sent = {id_of(author.post(f"/jobs/{proposal.id}/next/0")) for _ in range(3)}
    assert len(sent) == 1 and "Send review-node" not in text_of(author.get(f"/jobs/{proposal.id}"))

    review = decided(reviewer, service, service.wait(sent.pop(), 60), "revise", "Say what a null does.")
    assert (inbox(author), inbox(reviewer)) == ([review.id], [])
    revision = service.wait(id_of(press(reviewer, review, "Revise the draft")), 60)
    assert inbox(author) == [revision.id] and revision.title == "series.cap"
    page = author.get(f"/jobs/{revision.id}").text
    draft = json.loads(Tags(re.search(r'<textarea id="answer"[^>]*>(.*?)</textarea>', page, re.S)[1]).text)
    assert "Say what a null does." in page and node_draft()["source_code"] in Tags(page).text

    source = node_draft()["source_code"] + "# A null is refused.\n"
    author.post(
        f"/jobs/{revision.id}/answer",
        {"question_id": revision.question.id, "answer": json.dumps(draft), "source_code": source},
    )
    revised = service.wait(revision.id, 60)
    assert (revised.details["authors"], revised.result["source_code"]) == (["author"], source)
    assert id_of(press(author, proposal, "Send again")) != review.id


def test_retrying_a_proposal_does_not_free_its_author_to_review_it(fleet, scope, service):
    asking = settled(service, "propose-node", {"need": "a cap"})
    other = fleet.service(scope, "colleague")
    again = other.wait(other.retry(other.cancel(asking.id).id).id, 60)
    other.answer(again.id, node_draft())
    assert (again.actor, other.wait(again.id, 60).details["authors"]) == (
        "colleague",
        ["author", "colleague"],
    )
