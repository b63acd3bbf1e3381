"""Published recipes, drafts and `apply`, through the client and the command line."""

import json

import pytest

from tests.support.commands import commands_in
from verbfleet import Client
from verbfleet.errors import Conflict, NotFound, Refusal
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.store.maintenance import gc
from verbfleet.store.maintenance.backup import back_up, restore

ROWS = {"rows": [{"n": 1}, {"n": 2}, {"n": 3}]}


def head(limit, name="head"):
    step = {"step_id": "top", "node_id": "shape.limit", "params": {"limit": limit}}
    return {"recipe_id": name, "title": "Head", "goal": "The first rows.", "steps": [step]}


def ran(job):
    assert job.succeeded, job.error
    return job.recipe_versions, len(job.outputs["top"]["rows"])


@pytest.fixture
def cli(client, tmp_path, monkeypatch, capsys):
    run = commands_in(tmp_path, monkeypatch, capsys)
    return lambda *arguments: run(*arguments, home=client._settings.home, scope=client._transport.scope)


def test_a_name_runs_its_live_version_and_the_job_says_which(client, cli, tmp_path):
    assert [client.publish(head(limit)).reference for limit in (1, 2, 2)] == ["head@1", "head@2", "head@2"]
    assert ran(client.run("head", ROWS)) == (["head@2"], 2)
    assert ran(client.run("head@1", ROWS)) == (["head@1"], 1)
    assert cli("rollback", "head@1").stdout == "head@1 is live\n"
    assert [(each.version, each.live) for each in client.recipes("head")] == [(2, False), (1, True)]

    (tmp_path / "head").mkdir()
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    job = json.loads(cli("run", "head", "--inputs", "rows.json", "--set", "top.limit=3", "--json").stdout)
    assert (job["recipe_versions"], len(job["outputs"]["top"]["rows"])) == (["head@1"], 3)
    assert "did you mean head?" in cli("run", "haed").stderr

    client.unpublish("head")
    assert client.run("head", ROWS).error.message == "head is unpublished; its latest version is head@2"
    assert "has no version 7" in client.run("head@7", ROWS).error.message
    assert client.publish(head(3)).reference == "head@3"
    assert client.rollback("head").reference == "head@2"


def test_a_job_keeps_its_version_through_a_crash_and_a_retry(still):
    library, published = still.service().pipelines.library, still.store.published
    library.publish(head(1))
    job = still.service().submit("echo", {})
    assert published.resolve_for(job.id, "default", "head").version == 1
    library.publish(head(2))
    retry = still.service().retry(still.service().cancel(job.id).id)
    other = still.service().submit("echo", {})
    assert [published.resolve_for(each.id, "default", "head").version for each in (job, retry, other)] == [
        1,
        1,
        2,
    ]
    assert [each.id for each in library.runs("head")] == [other.id, retry.id, job.id]


def test_what_cannot_be_run_by_its_name_is_not_published(client):
    for recipe, message in (
        (head("many"), "limit"),
        (head(1, "two words"), "its recipe_id"),
        (head(1, "tabular-anomaly-triage"), "bundled"),
    ):
        with pytest.raises(Refusal, match=message):
            client.publish(recipe)
    assert client.recipes() == []


def test_names_drafts_schedules_and_webhooks_outlast_gc_and_a_restore_but_not_erasure(tmp_path, monkeypatch):
    monkeypatch.setattr(gc, "FRESH_SECONDS", -5)
    settings = Settings(home=tmp_path / "home", allowed_hosts="127.0.0.1")
    files = [tmp_path / f"{use}.json" for use in ("scheduled", "drafted", "loose")]
    for file in files:
        file.write_text(json.dumps([{"use": file.stem}]))
    with Client(home=settings.home, allowed_hosts="127.0.0.1") as client, Fleet(settings) as fleet:
        pins = [client.publish(head(limit)).pin for limit in (1, 2)]
        client.add_schedule(
            "daily", "run-recipe", {"recipe": "head", "inputs": {"rows": files[0]}}, cron="@daily"
        )
        blobs = [client.upload(file) for file in files]
        pins.append(client.save_draft({"title": "Unfinished", "inputs": blobs[1]}, "later").pin)
        client.add_webhook("done", "http://127.0.0.1:9")
        client.backfill("daily")
        assert gc.remove_old(fleet.store.database, fleet.blobs, -5, -5).blobs == 1
    back_up(settings, tmp_path / "backup")
    restore(Settings(home=tmp_path / "again"), tmp_path / "backup")
    with Client(home=tmp_path / "again") as client:
        assert [client.noun(pin)["title"] for pin in pins] == ["Head", "Head", "Unfinished"]
        assert [client.download(blob) for blob in blobs[:2]] == [file.read_bytes() for file in files[:2]]
        lists = (client.recipes, client.drafts, client.schedules, client.webhooks)
        assert [len(listed()) for listed in lists] == [1] * 4 and client.schedules()[0].pending == 1
        client.erase_scope("default")
        assert [listed() for listed in lists] == [[]] * 4


def test_a_schedule_is_refused_if_its_recipe_inputs_or_connections_are_missing(client, tmp_path):
    client.publish(head(1))
    client.add_connection("lake", str(tmp_path))
    write = {"output": "top.rows", "to": "lake", "target": "a.csv", "mode": "replace"}
    for request, message in (
        ({"recipe": "haed", "inputs": ROWS}, "did you mean 'head'"),
        ({"recipe": "head"}, "needs the input top.rows"),
        ({"recipe": "head", "inputs": ROWS, "overrides": {"tip.limit": 1}}, "the steps are top"),
        ({"recipe": "head", "inputs": {"rows": {"$source": "pond", "path": "a.csv"}}}, "pond"),
        ({"recipe": "head", "inputs": ROWS, "write": [write]}, "read-only"),
    ):
        with pytest.raises(Refusal, match=message):
            client.add_schedule("daily", "run-recipe", request, cron="@daily")
    client.add_schedule("daily", "run-recipe", {"recipe": "head", "inputs": ROWS}, cron="@daily")
    with pytest.raises(Conflict, match="run by the schedule daily"):
        client.unpublish("head")


def test_apply_changes_everything_or_nothing_and_shows_how(client, cli, tmp_path):
    def write(name, document):
        (tmp_path / name).write_text(json.dumps(document))

    def applied(**options):
        return [f"{change.action} {change.name}" for change in client.apply(tmp_path, **options)]

    daily = {"cron": "@daily", "request": {"recipe": "head", "inputs": ROWS}}
    write("head.json", head(1))
    write("daily.json", daily)
    write("rows.json", ROWS)
    assert applied(dry_run=True) == ["create head@1", "create daily"] and client.recipes() == []
    assert applied() == ["create head@1", "create daily"]
    client.pause_schedule("daily")
    assert applied() == ["unchanged head@1", "unchanged daily"] and client.schedules()[0].paused

    write("head.json", head(2))
    write("daily.json", {"crom": "@daily", "request": {}})
    with pytest.raises(Refusal, match=r"daily\.json: .*did you mean 'cron'"):
        applied()
    with pytest.raises(NotFound):
        client.recipe("head@2")

    write("daily.json", daily | {"name": "nightly"})
    shown = cli("apply", ".", "--dry-run")
    assert "-    limit: 1\n    +    limit: 2\n" in shown.stdout and "rows.json is neither" in shown.stderr
    assert applied() == ["update head@2", "create nightly", "keep daily"]
    assert applied(prune=True)[-1] == "remove daily" and len(client.schedules()) == 1
    write("copy.json", head(3))
    with pytest.raises(Refusal, match=r"copy\.json and head\.json both have the name 'head'"):
        applied()
