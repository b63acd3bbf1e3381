import re

import pytest

from tests.support.console import SALES, report_recipe, settled
from verbfleet.interfaces.console.pages import (
    connections,
    editor,
    inbox,
    job,
    jobs,
    library,
    opening,
    outputs,
    saving,
    schedules,
    signin,
    webhooks,
)
from verbfleet.store.database.tokens import Tokens

ROUTES = [
    (method, route.path)
    for page in (
        connections,
        editor,
        inbox,
        job,
        jobs,
        library,
        opening,
        outputs,
        saving,
        schedules,
        signin,
        webhooks,
    )
    for route in page.router.routes
    for method in route.methods
]
POSTS = [path for method, path in ROUTES if method == "POST"]


def filled(path, job_id="any", pin="any"):
    action = "save" if path.startswith("/saving") else "remove"
    return path.format(
        action=action,
        reference="any@1",
        job_id=job_id,
        pin=pin,
        name="gate.rejected",
        what="job",
        index=0,
        connection="any",
    )


def test_every_page_asks_a_stranger_to_sign_in(person, stranger):
    person()
    someone = stranger()
    for method, path in ROUTES:
        assert someone.http.request(method, filled(path)).url.path == "/console/sign-in", path


def test_signing_in_returns_to_the_page_that_was_wanted(fleet, scope, stranger):
    token, someone = Tokens(fleet.store.database).create("reader", scope, "submit"), stranger()
    then = someone.get("/inbox").url.params["then"]
    response = someone.post("/sign-in", {"token": f" {token}\n", "then": then}, follow_redirects=False)
    assert response.headers["location"] == "/console/inbox"
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(response.headers["set-cookie"].split("; "))
    page = someone.get("/inbox").text
    assert "reader" in page and token not in page


@pytest.mark.parametrize("then", ["//localhost/console/", "http://localhost/", "/v1/jobs", "/console/../v1"])
def test_signing_in_leads_nowhere_but_the_console(fleet, scope, stranger, then):
    token = Tokens(fleet.store.database).create("reader", scope, "submit")
    response = stranger().post("/sign-in", {"token": token, "then": then}, follow_redirects=False)
    assert response.headers["location"] == "/console/"


def test_a_wrong_token_is_named_as_the_cause(person, stranger):
    person()
    response = stranger().post("/sign-in", {"token": "wrong é"})
    assert response.status_code == 403 and "unknown or revoked" in response.text


def test_revoking_a_token_or_signing_out_ends_the_session(fleet, scope, person):
    revoked, leaving = person("revoked"), person("leaving")
    Tokens(fleet.store.database).revoke("revoked", scope)
    leaving.post("/sign-out")
    for someone in (revoked, leaving):
        assert someone.get("/").url.path == "/console/sign-in"


def test_the_cookie_is_not_the_token_and_a_copy_of_it_ends_with_the_sign_in(
    fleet, scope, stranger, monkeypatch
):
    token = Tokens(fleet.store.database).create("reader", scope, "submit")
    leaving, staying, copy, late = (stranger() for _ in range(4))
    for someone in (leaving, staying):
        someone.post("/sign-in", {"token": token})
    copy.http.cookies.update(dict(leaving.http.cookies))
    assert token not in str(dict(copy.http.cookies)) and copy.get("/").url.path == "/console/"
    bearer = {"authorization": f"Bearer {leaving.http.cookies['verbfleet_sign_in']}"}
    assert copy.get("http://127.0.0.1/v1/jobs", headers=bearer).status_code == 401
    leaving.post("/sign-out")
    assert [someone.get("/").url.path for someone in (copy, staying)] == ["/console/sign-in", "/console/"]
    monkeypatch.setattr("verbfleet.store.database.sign_ins.SIGN_IN_SECONDS", 0)
    assert late.post("/sign-in", {"token": token}).url.path == "/console/sign-in"


def test_the_cookie_does_not_open_the_api(person):
    someone = person()
    cookies = "; ".join(f"{name}={value}" for name, value in someone.http.cookies.items())
    assert someone.get("http://127.0.0.1/v1/jobs", headers={"cookie": cookies}).status_code == 401


def test_no_form_is_taken_from_another_site_or_without_its_key(person, service):
    someone, other = person(), person("other")
    own, foreign = someone.key(), other.key()
    for path in map(filled, POSTS):
        for fields, headers in (
            ({}, {}),
            ({"form_key": foreign}, {}),
            ({"form_key": own}, {"origin": "http://localhost:1"}),
            ({"form_key": own}, {"sec-fetch-site": "same-site"}),
        ):
            assert someone.http.post(path, data=fields, headers=headers).status_code == 403, (path, headers)
    assert someone.get("/").url.path == "/console/"


def test_another_scope_finds_nothing(person, service):
    run = settled(service, "run-recipe", {"recipe": report_recipe(), "inputs": {"raw_csv": SALES}})
    pin = person().post(f"/jobs/{run.id}/edit").url.path.rpartition("/")[2]
    outsider = person("outsider", scope="elsewhere")
    key = outsider.key()
    for method, path in ROUTES:
        if "{" in path:
            response = outsider.http.request(
                method,
                filled(path, run.id, pin),
                params={} if path.endswith("/download") else {"step": "any"},
                data={"form_key": key},
            )
            assert response.status_code == 404, path
    assert run.id not in outsider.get("/").text


@pytest.mark.parametrize("path", ["/", "/recipes", "/jobs/none", "/nowhere", "/?state=odd"])
def test_every_page_has_the_strict_policy_and_loads_only_its_own_files(person, path):
    someone = person()
    response = someone.get(path)
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assets = re.findall(r'(?:src|link[^>]*href)="([^"]+)"', response.text)
    assert len(assets) >= 3
    for asset in assets:
        assert someone.get(asset.removeprefix("/console")).status_code == 200


def test_a_form_past_the_limit_is_refused(fleet, person):
    response = person().post("/recipes", {"recipe": "x" * fleet.settings.max_request_bytes})
    assert response.status_code == 413 and "larger than the limit" in response.text
