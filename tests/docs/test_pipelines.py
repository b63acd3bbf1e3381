"""The guides to schedules and webhooks, run as printed against `verbfleet serve` with no broker."""

import pytest
from openlineage.client import event_v2

from tests.docs.test_manual import blocks, commands
from tests.support.api import ServeProcess
from tests.support.commands import commands_in
from tests.support.fleet import environment
from tests.support.receiver import Receiver
from tests.support.servers import eventually
from verbfleet import Client

GUIDE = "docs/guides/schedules.md"


@pytest.fixture
def served(tmp_path):
    with Receiver() as receiver:
        lineage = {"openlineage_url": receiver.url, "openlineage_key": "key"}
        env = environment(home=tmp_path / "home", allowed_hosts="127.0.0.1", lease_seconds=2, **lineage)
        with ServeProcess(env, tmp_path / "api.log") as server:
            yield server.url, receiver


def test_a_folder_is_applied_backfilled_and_reported(served, tmp_path, monkeypatch, capsys):
    (url, receiver), run = served, commands_in(tmp_path, monkeypatch, capsys)
    (tmp_path / "pipelines").mkdir()
    for name, text in zip(("revenue", "nightly"), blocks(GUIDE, "yaml"), strict=True):
        (tmp_path / f"pipelines/{name}.yaml").write_text(text)
    add, test = (command[1:] for command in commands("docs/guides/webhooks.md"))
    secret = run(*add[:-1], f"{receiver.url}/hook", url=url).stdout.strip()
    assert run(*test, url=url).stdout == "Delivered.\n"

    done = [run(*command[1:], url=url) for command in commands(GUIDE)]
    assert [each.returncode for each in done] == [0] * 4, [each.stderr for each in done]
    assert done[0].stdout == done[1].stdout == "create    recipe revenue@1\ncreate    schedule nightly\n"
    eventually(lambda: len(receiver.at("/hook")) >= 3 and len(receiver.at("/api/v1/lineage")) >= 4)
    with Client(url=url) as client:
        jobs = [client.job(tick.job_id) for tick in client.ticks("nightly")[:-3:-1]]
    assert [job.details["heads"]["total.rows"] for job in jobs] == [
        [{"day": "2026-03-01", "revenue": 20}],
        [{"day": "2026-03-02", "revenue": 35}],
    ]
    assert [job.recipe_versions for job in jobs] == [["revenue@1"]] * 2

    exec(blocks("docs/guides/webhooks.md", "python")[0], printed := {})
    heard = {printed["receive"](secret, sent.body, sent.headers) for sent in receiver.at("/hook")}
    assert heard >= {None, *((job.id, "run_complete") for job in jobs)}

    sent = [each for each in receiver.at("/api/v1/lineage") if each.json["run"]["runId"] == jobs[0].id]
    start, complete = (each.json for each in sent)
    assert (start["eventType"], complete["eventType"]) == ("START", "COMPLETE")
    assert complete["schemaURL"] == event_v2.RunEvent._get_schema()
    assert (complete["job"]["namespace"], complete["job"]["name"]) == ("verbfleet://default", "revenue")
    columns = {
        dataset["name"]: [field["name"] for field in dataset["facets"]["schema"]["fields"]]
        for dataset in complete["inputs"] + complete["outputs"]
    }
    assert columns == {"revenue.orders": ["ordered_on", "amount"], "revenue.total.rows": ["day", "revenue"]}
    assert sent[0].headers["authorization"] == "Bearer key"
