import os

import httpx
import hypothesis
import jsonschema
import pytest
import schemathesis
from schemathesis.specs.openapi import checks

from tests.support.recipes import AB
from verbfleet.verbs.registry import VERBS

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_a_verb_gets_its_entry_from_its_declaration_alone(http):
    document = http.get("/openapi.json").json()
    body = document["paths"]["/v1/verbs/nap"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    request = document["components"]["schemas"][body["$ref"].rpartition("/")[2]]
    assert request["properties"]["gate"]["description"] == "A file whose appearance the verb waits for."


def test_the_document_is_valid_and_describes_each_verbs_product(real):
    document = httpx.get(f"{real.url}/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    assert {f"/v1/verbs/{name}" for name in VERBS} <= document["paths"].keys()
    ended = document["paths"]["/v1/verbs/run-recipe"]["post"]["responses"]["200"]
    schema = {**ended["content"]["application/json"]["schema"], "components": document["components"]}
    with real.http(real.token()) as http:
        job = http.post("/v1/verbs/run-recipe?wait=80", json={"recipe": AB}).json()
    jsonschema.validate(job, schema)
    del job["result"]["receipt_sha256"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job, schema)


@pytest.mark.timeout(300 + 10 * EXAMPLES)
def test_schemathesis_finds_no_server_error_and_nothing_undocumented(real):
    """Random ids would all be 404, so each operation also gets those of a real run."""
    token = real.token("owner", scope="fuzzed")
    with real.http(token) as http:
        job = http.post("/v1/verbs/run-recipe?wait=80", json={"recipe": AB}).json()
    known = {
        "job_id": job["id"],
        "name": "train_rows",
        "pin": job["result_pin"],
        "node_id": "ingest.csv_rows",
    }
    strategies = hypothesis.strategies
    for found in schemathesis.openapi.from_url(f"{real.url}/openapi.json").get_all_operations():
        cases = strategies.one_of(
            [found.ok().as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )

        @hypothesis.seed(EXAMPLES)
        @hypothesis.settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(cases, strategies.booleans())
        def fuzz(case, use_known):
            if use_known and case.path_parameters:
                case.path_parameters = {name: known.get(name, v) for name, v in case.path_parameters.items()}
            if isinstance(case.query, dict) and isinstance(case.query.get("wait"), int | float):
                case.query["wait"] = min(case.query["wait"], 0.05)
            if case.path == "/v1/webhooks" and isinstance(case.body, dict) and "url" in case.body:
                case.body["url"] = f"{real.url}/healthz"  # A worker sends to whatever is accepted here.
            case.call_and_validate(headers={"Authorization": f"Bearer {token}"}, checks=CHECKS, timeout=90)

        fuzz()

    service = real.fleet.fleet.service("fuzzed")
    ours = [service.wait(job.id, 80) for job in service.jobs(limit=1000).jobs if job.queue == "verbfleet"]
    assert [(job.verb, job.error) for job in ours if job.state == "failed"] == []
