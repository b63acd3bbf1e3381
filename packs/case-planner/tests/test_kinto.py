"""Against a service that others wrote: Mozilla's Kinto, through the Swagger description that it serves."""

import json
import os
import sys

import httpx
from tests.support.servers import Server

from .support import action, entity, pasted, quoted, reading, shell

SETTINGS = """
[app:main]
use = egg:kinto
kinto.storage_backend = kinto.core.storage.memory
kinto.cache_backend = kinto.core.cache.memory
kinto.permission_backend = kinto.core.permission.memory
kinto.userid_hmac_secret = for-a-test
kinto.bucket_create_principals = system.Authenticated
multiauth.policies = basicauth
"""
SERVE = """
import sys, waitress, pyramid.paster
waitress.serve(pyramid.paster.get_app("kinto.ini"), host="127.0.0.1", port=sys.argv[1])
"""


class Kinto(Server):
    def command(self):
        (self.folder / "kinto.ini").write_text(SETTINGS)
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return [sys.executable, "-c", SERVE, str(self.port)]

    def ready(self):
        try:
            return httpx.get(f"{self.url}/").is_success
        except httpx.TransportError:
            return False


def test_a_case_is_planned_and_run_against_kinto(planner, tmp_path, monkeypatch):
    monkeypatch.setenv("KINTO_PASSWORD", "pass word $1")
    case = pasted(
        'A bucket has a collection with a task "Water Zoë\'s ferns" whose status is open',
        "Set its status to done",
        "List the tasks",
    )
    within = {"bucket_id": {"from": "home.id"}, "collection_id": {"from": "tasks.id"}}
    answer = reading(
        entity("home", "bucket"),
        entity("tasks", "collection", bucket_id={"from": "home.id"}),
        entity(
            "task", "record", **within, data={"title": quoted("Water Zoë's ferns"), "status": quoted("open")}
        ),
        action(1, "patch_record", **within, id={"from": "task.id"}, data={"status": quoted("done")}),
        action(2, "get_records", **within),
    )
    api = {
        "connection": "kinto",
        "specPath": "/__api__",
        "envelope": {"data": "data", "drop": ["permissions"]},
    }
    tools = {"tools": [{"openapi": api}]}
    with Kinto() as kinto:
        url = kinto.url.replace("//", "//tester@")
        planner.add_connection("kinto", url, password_env="KINTO_PASSWORD", writable=True)
        job = planner.plan(case, answer, tools=tools)
        assert job.succeeded, job.error or job.question.diagnostics or job.question.prompt
        assert planner.plan(case, tools=tools).result == job.result
        manifest = job.result["manifest"]
        _, listed = (json.loads(shell(each["filledCmd"], tmp_path)) for each in manifest["actions"])
        buckets = httpx.get(f"{kinto.url}/buckets", auth=("tester", os.environ["KINTO_PASSWORD"])).json()
    assert [(each["title"], each["status"]) for each in listed["data"]] == [("Water Zoë's ferns", "done")]
    assert [each["id"] for each in buckets["data"]] == [manifest["entities"][0]["fields"]["id"]]
    assert "pass word" not in job.model_dump_json()
