"""Whatever a release stored opens whole, and the jobs that it left open finish."""

import json
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

from tests.compatibility.write_release import READ, SLUGS, node, recipe
from tests.support.api import ServeThread
from tests.support.commands import commands_in
from tests.support.servers import Postgres, postgres_program, shared
from verbfleet import Client
from verbfleet.errors import Forbidden
from verbfleet.interfaces.client.receipts import verify_bundle
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@dataclass
class Stored:
    folder: Path
    job_schema: dict


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Stored(tmp_path, json.loads((request.param / "interface.json").read_text())["job_schema"])


@pytest.fixture
def verbfleet(tmp_path, monkeypatch, capsys):
    return commands_in(tmp_path, monkeypatch, capsys)


def opened(kind, folder, verbfleet):
    """The settings of the upgraded fleet, and what the release reported of it."""
    source = folder / ("postgresql" if kind == "postgresql" else "sqlite")
    settings = {"home": source / "home"}
    if kind == "postgresql":
        url = settings["database_url"] = shared(Postgres).new_database()
        load = [postgres_program("psql"), "-qv", "ON_ERROR_STOP=1", "-f", source / "dump.sql", url]
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        assert verbfleet("migrate", **settings).returncode == 0
    elif kind == "backup":
        settings = {"home": folder / "restored"}
        assert verbfleet("restore", "backup", **settings).returncode == 0
    return settings, json.loads((source / "expected.json").read_text())


def within(old, new):
    """`new` without the keys that a later release has added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("kind", ["home", "postgresql", "backup"])
def test_a_fleet_opens_whole_and_its_open_jobs_finish(kind, stored, verbfleet):
    settings, expected = opened(kind, stored.folder, verbfleet)
    jobs = expected["jobs"]
    ids = {name: job["id"] for name, job in jobs.items()}
    with Client(actor="ada", **settings) as client:
        for name, job in jobs.items():
            assert within(job, client.job(job["id"]).to_json()) == job, name
        assert client.output(ids["large run"], "slug.rows") == expected["rows"]
        client.export_receipt(ids["large run"], stored.folder / "again.tar")
        if kind != "postgresql":
            assert (stored.folder / "again.tar").read_bytes() == (stored.folder / "bundle.tar").read_bytes()

        _open_parents_finish(client, ids, jobs["whole tuning"]["result"])
        _waiting_jobs_take_their_answers(client, ids, settings)
        adopted = client.run(SLUGS, {"raw_csv": "title\nStill Here\n"})
        assert adopted.outputs["slug"]["rows"] == [{"title": "Still Here", "slug": "still-here"}]
        for job in client.jobs(limit=100):
            jsonschema.validate(job.to_json(), stored.job_schema)

    with ServeThread(Fleet(Settings(**settings))) as served, served.http(expected["token"]) as http:
        assert http.get(f"/v1/jobs/{ids['bundled run']}").json()["outcome"] == "run_complete"


def _open_parents_finish(client, ids, whole_tuning):
    begun = {
        name: {job.id for job in client.jobs(parent_id=ids[name])} for name in ("open batch", "open tuning")
    }
    batch, tuning = (client.wait(ids[name], timeout=200) for name in begun)
    assert (batch.outcome, batch.result["succeeded"]) == ("batch_complete", 6)
    assert {case["job_id"] for case in batch.result["cases"]} == begun["open batch"]
    for case in batch.result["cases"]:
        assert client.output(case["job_id"], "slug.rows")[0]["slug"] == f"post-{case['name'][-1]}"

    def ranking(result):
        return [(each["params"], each["score"], each["round"]) for each in result["ranking"]]

    assert (ranking(tuning.result), tuning.result["rounds"]) == (
        ranking(whole_tuning),
        whole_tuning["rounds"],
    )
    ranked = {each["job_id"] for each in tuning.result["ranking"]}
    assert begun["open tuning"] < ranked == {job.id for job in client.jobs(parent_id=tuning.id)}


def _waiting_jobs_take_their_answers(client, ids, settings):
    def answered(client, name, answer):
        return client.wait(client.answer(ids[name], answer), timeout=200)

    composed = answered(client, "waiting composition", recipe(READ))
    assert (composed.outcome, composed.details["drafts"]) == ("recipe_ready", 2)
    proposed = answered(client, "waiting proposal", node("text.dotted", "."))
    assert (proposed.outcome, proposed.details["drafts"]) == ("proposal_ready", 2)
    with pytest.raises(Forbidden):
        client.answer(ids["waiting review"], {"decision": "accept"})
    with Client(actor="grace", **settings) as reviewer:
        review = answered(reviewer, "waiting review", {"decision": "accept"})
    assert (review.result["decision"], review.details["reviewer"]) == ("accept", "grace")


def test_a_bundle_verifies_and_replays(stored, verbfleet):
    run = json.loads((stored.folder / "sqlite/expected.json").read_text())["jobs"]["large run"]
    contents = verify_bundle(stored.folder / "bundle.tar", [stored.folder / "public.pem"])
    assert contents.receipt.to_json() == run["receipt"]
    replayed = verbfleet("receipt", "replay", "bundle.tar", "--key", "public.pem")
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
