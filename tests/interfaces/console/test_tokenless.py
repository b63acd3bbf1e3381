"""A fleet that has never had a token."""

from tests.support.console import node_draft, waiting_review


def test_only_loopback_is_served_and_with_no_sign_in(stranger):
    assert stranger().get("http://127.0.0.1/").url.path == "/console/"
    assert stranger().get("/sign-in").url.path == "/console/"
    assert stranger(host="console.test").get("/").status_code == 403


def test_a_review_still_needs_the_name_of_somebody_else(fleet, stranger):
    service, someone = fleet.service(actor="author"), stranger()
    review = waiting_review(service, node_draft())
    verdict = {"question_id": review.question.id, "decision": "revise", "notes": "Test an empty series."}
    for name, cause in ((" ", "Give your name"), ("author", "somebody else must")):
        response = someone.post(f"/jobs/{review.id}/answer", verdict | {"name": name})
        assert response.status_code == 403 and cause in response.text and verdict["notes"] in response.text

    someone.post(f"/jobs/{review.id}/answer", verdict | {"name": "reviewer"})
    decided = service.wait(review.id, 60)
    assert (decided.details["reviewer"], decided.result["decision"]) == ("reviewer", "revise")
    assert decided.result["notes"] == verdict["notes"]
