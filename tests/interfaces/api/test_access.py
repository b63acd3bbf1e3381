"""Every route, with no token, a revoked one, too low a role and another scope's."""

import json
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from tests.support.api import assert_problem
from tests.support.growth import TITLES, slug_node, slug_recipe
from tests.support.recipes import AB
from tests.support.servers import eventually
from verbfleet.interfaces.api.app import create_app
from verbfleet.schemas.connections import NewConnection

SCOPE = "private-scope"
NEEDS_NO_TOKEN = {"/healthz", "/readyz", "/metrics", "/openapi.json"}
NEEDS_OWNER = {"/v1/reviews/{review_pin}/adopt", "/v1/nodes/{node_id}/quarantine"}
NEEDS_OWNER |= {"/v1/jobs/{job_id}", "/v1/scopes/{scope}"}  # For DELETE.
NEEDS_OWNER |= {"/v1/connections", "/v1/connections/{connection}"}
NEEDS_OWNER |= {"/v1/recipes", "/v1/recipes/{recipe}", "/v1/recipes/{recipe}/rollback", "/v1/apply"}
NEEDS_OWNER |= {
    "/v1/schedules",
    *(f"/v1/schedules/{{schedule}}{end}" for end in ("", "/pause", "/resume", "/backfill")),
}
NEEDS_OWNER |= {"/v1/webhooks", *(f"/v1/webhooks/{{webhook}}{end}" for end in ("", "/test", "/resend"))}
OPEN_JOB_ROUTES = ("answer", "cancel", "retry")
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
OWN_RECIPE = slug_recipe() | {"recipe_id": "own", "steps": slug_recipe()["steps"][:1]}
SCHEDULE = {"name": "own", "cron": "@yearly", "request": {"recipe": AB}, "paused": True}
BODIES = {
    "/v1/recipes": OWN_RECIPE,
    "/v1/drafts": {"name": "own", "document": {}},
    "/v1/schedules": SCHEDULE,
    "/v1/apply": {"recipes": {"own.json": OWN_RECIPE}},
}


def send(http, verb, **request):
    job = http.post(f"/v1/verbs/{verb}?wait=80", json=request).json()
    assert job["state"] in ("done", "waiting"), job
    return job


@pytest.fixture(scope="module")
def ours(real):
    """A scope that has one of everything."""
    roles = ("submit", "review", "owner")
    submit, review, owner = (real.http(real.token(role, SCOPE, f"private-{role}")) for role in roles)
    with submit, review, owner:
        proposal = send(submit, "propose-node", need="Slugs.", draft=slug_node())["result_pin"]
        accepted = send(review, "review-node", proposal=proposal, decision="accept")["result_pin"]
        owner.post(f"/v1/reviews/{accepted}/adopt").raise_for_status()
        blob = submit.post("/v1/blobs", content=TITLES).json()["pin"]
        run = send(submit, "run-recipe", recipe=slug_recipe(), inputs={"raw_csv": {"$blob": blob}})
        unserved = {"recipe": AB, "meta": {"queue": "private-queue", "idempotency_key": "key"}}
        queued = submit.post("/v1/verbs/run-recipe", json=unserved).json()
        connection = NewConnection(name="kept", url="/private-folder")
        real.fleet.fleet.service(SCOPE).add_connection(connection)
        owner.post(
            "/v1/recipes", json=slug_recipe() | {"recipe_id": "kept", "title": "private-title"}
        ).raise_for_status()
        submit.post(
            "/v1/drafts", json={"name": "kept", "document": {"title": "private-title"}}
        ).raise_for_status()
        owner.post("/v1/schedules", json=SCHEDULE | {"name": "kept"}).raise_for_status()
        hook = f"{real.url}/healthz?private-path"
        owner.post("/v1/webhooks", json={"name": "kept", "url": hook}).raise_for_status()
        yield SimpleNamespace(**locals())


def walk(real, ours):
    """Each route of the application, aimed at what `ours` has."""
    for route in iter_route_contexts(create_app(real.fleet.fleet).routes):
        path = route.path.format(
            job_id=(ours.queued if route.path.endswith(OPEN_JOB_ROUTES) else ours.run)["id"],
            name="slug.rows",
            pin=ours.blob if "blobs" in route.path else ours.run["result_pin"],
            node_id="text.slugify",
            review_pin=ours.accepted,
            scope=SCOPE,
            **dict.fromkeys(("connection", "recipe", "draft", "schedule", "webhook"), "kept"),
        )
        for method in route.methods:
            options = {"json": LIST_TOOLS if path == "/mcp" else {"any": 1}} if method == "POST" else {}
            if (method, path) == ("POST", "/v1/connections"):
                options["json"] = {"name": "own", "url": real.url}
            if method == "POST" and path in BODIES:
                options["json"] = BODIES[path]
            if (method, path) == ("POST", "/v1/webhooks"):
                options["json"] = {"name": "own", "url": f"{real.url}/healthz"}
            if path == "/v1/queries":
                options["json"] = {"texts": ["select 1"]}
            if path == "/v1/receipts":
                options["params"] = {"digest": ours.run["receipt"]["output_sha256"]}
            yield route.path, (method, path), options


def test_every_route_refuses_no_token_and_a_revoked_one(real, ours):
    revoked = real.token("owner", SCOPE, "gone")
    real.tokens.revoke("gone", SCOPE)
    routes = list(walk(real, ours))
    assert len(routes) > 35
    for token in (None, revoked):
        with real.http(token) as http:
            for pattern, call, options in routes:
                response = http.request(*call, **options)
                if pattern in NEEDS_NO_TOKEN:
                    assert response.status_code == 200 and "private-" not in response.text
                else:
                    assert_problem(response, 401, "unauthenticated")


def test_no_route_shows_or_changes_what_another_scope_has(real, ours):
    secrets = ["private-", ours.run["id"], ours.queued["id"], "text.slugify"]
    with real.http(real.token("owner")) as stranger:
        for pattern, call, options in walk(real, ours):
            response = stranger.request(*call, **options)
            if "{" in pattern:
                assert_problem(response, 404)
                assert "private-" not in response.text
            else:
                assert response.is_success, (call, response.text)
                assert not [secret for secret in secrets if secret in response.text], call
            if call[0] not in ("POST", "DELETE"):
                assert ours.submit.request(*call, **options).status_code == 200, call
    assert ours.submit.get(f"/v1/jobs/{ours.queued['id']}").json()["state"] == "queued"


def test_only_the_owners_routes_refuse_the_lower_roles(real, ours):
    for role in ("submit", "review"):
        with real.http(real.token(role)) as http:
            refused = {
                pattern
                for pattern, call, options in walk(real, ours)
                if http.request(*call, **options).status_code == 403
            }
        assert refused == NEEDS_OWNER
    assert "owner" in assert_problem(ours.review.post("/v1/nodes/text.slugify/quarantine"), 403)
    assert ours.submit.get("/v1/nodes/text.slugify").json()["quarantined"] is False


def test_only_an_owner_sees_a_webhooks_path(real, ours):
    assert ours.owner.get("/v1/webhooks/kept").json()["url"] == ours.hook
    assert ours.review.get("/v1/webhooks/kept").json()["url"] == f"{real.url}/…"


def test_deciding_a_review_needs_the_review_role_by_every_way(real, ours):
    decided = {"proposal": ours.proposal, "decision": "accept"}
    with real.http(real.token("submit", SCOPE, "bystander")) as low:
        assert_problem(low.post("/v1/verbs/review-node", json=decided), 403)
        asked = send(low, "review-node", proposal=ours.proposal)
        answer = f"/v1/jobs/{asked['id']}/answer?wait=80"
        assert_problem(low.post(answer, json={"decision": "accept"}), 403)
        for name, arguments in (
            ("review-node", decided),
            ("answer-question", {"job_id": asked["id"], "answer": {"decision": "accept"}}),
        ):
            call = LIST_TOOLS | {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
            result = low.post("/mcp", json=call).json()["result"]
            assert json.loads(result["content"][0]["text"])["error"]["code"] == "forbidden"

        withdrawn = ours.review.post("/v1/verbs/review-node", json=decided | {"meta": {"queue": "unserved"}})
        ours.review.post(withdrawn.headers["location"] + "/cancel")
        assert_problem(low.post(withdrawn.headers["location"] + "/retry"), 403)
    assert (
        ours.review.post(answer, json={"decision": "accept"}).json()["details"]["reviewer"]
        == "private-review"
    )


def test_another_scopes_pins_nodes_keys_and_cached_steps_are_not_there(real, ours):
    with real.http(real.token("owner")) as stranger:
        for request, code in (
            ({"recipe": ours.run["result"]["recipe_ref"]}, "pin_not_found"),
            ({"recipe": AB, "inputs": ours.run["result"]["inputs_ref"]}, "pin_not_found"),
            ({"recipe": slug_recipe(), "inputs": {"raw_csv": TITLES}}, "node_not_found"),
        ):
            assert send(stranger, "run-recipe", **request, meta={"scope": SCOPE})["error"]["code"] == code
        reading = slug_recipe() | {"steps": slug_recipe()["steps"][:1]}
        job = send(stranger, "run-recipe", recipe=reading, inputs={"raw_csv": {"$blob": ours.blob}})
        assert job["outcome"] == "blocked" and "no blob" in job["error"]["message"]

        hits = [
            len(send(http, "run-recipe", recipe=AB, meta=meta)["receipt"]["memo_hits"])
            for http, meta in (
                (ours.submit, None),
                (ours.submit, None),
                (stranger, {"idempotency_key": "key"}),
            )
        ]
        assert hits[0] == hits[2] == 0 < hits[1]


def test_metrics_count_everything_and_name_nothing_that_a_caller_chose(real, ours):
    with real.http() as http:
        http.get("/private-path")
        text = eventually(lambda: '"(no worker)"' in (found := http.get("/metrics").text) and found)
    assert "verbfleet_workers 1.0" in text
    assert 'requests_total{method="POST",route="/v1/reviews/{review_pin}/adopt",status="200"}' in text
    assert "private-" not in text and ours.accepted not in text
