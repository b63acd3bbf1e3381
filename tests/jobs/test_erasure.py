"""After an erasure, a marker from the data is nowhere that the fleet keeps anything."""

import contextlib
import io
import os
import subprocess
import uuid

import pytest
import zstandard
from sqlalchemy import update

from tests.support.api import ServeThread, assert_problem
from tests.support.databases import new_database
from tests.support.fleet import RealFleet
from tests.support.growth import Team, slug_node
from tests.support.operating import command, command_json
from tests.support.recipes import recipe, step
from tests.support.servers import eventually, postgres_program
from tests.support.toy_verbs import starts
from verbfleet import Client
from verbfleet.errors import Conflict, NotFound
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.store.blobs.local import ErasedCopies
from verbfleet.store.database.tables.jobs import jobs

ROWS = recipe(step("read", "ingest.csv_rows"))


def table(marker, rows=1):
    return "name,note\n" + "".join(f"{marker},{uuid.uuid4()}\n" for _ in range(rows))


def readable(data):
    """With every zstd frame in it unpacked too, as blobs and cached columns are."""
    found = [data]
    for frame in data.split(zstandard.FRAME_HEADER)[1:]:
        with contextlib.suppress(zstandard.ZstdError):
            found.append(
                zstandard.ZstdDecompressor().decompressobj().decompress(zstandard.FRAME_HEADER + frame)
            )
    return b"".join(found)


def places_of(marker, home, database_url=None, redis=None):
    places = {path.relative_to(home).parts[:2]: b"" for path in home.rglob("*") if path.is_file()}
    for path in filter(os.path.isfile, home.rglob("*")):
        places[path.relative_to(home).parts[:2]] += readable(path.read_bytes())
    if database_url:
        places["dump",] = subprocess.check_output([postgres_program("pg_dump"), database_url])
    for key in redis.scan_iter() if redis else ():
        value = redis.get(key) if redis.type(key) == b"string" else redis.dump(key)
        place = ("redis", "result" if key.startswith(b"celery") else "cache")
        places[place] = places.get(place, b"") + key + readable(value or b"")
    spellings = (marker.encode(), marker.encode().hex().encode())
    return {"/".join(place) for place, data in places.items() if any(each in data for each in spellings)}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with RealFleet(
        folder, database_url=new_database("postgresql", folder), redis_options=("--rdbcompression", "no")
    ) as fleet:
        fleet.start_worker()
        fleet.places_of = lambda marker: places_of(
            marker, fleet.settings.home, fleet.settings.database_url, fleet.redis.client()
        )
        with ServeThread(Fleet(fleet.settings)) as fleet.api:
            yield fleet


def fill(fleet, client, scope, marker):
    """A large run, a dataset, a batch, a blocked job, and the replies to a caller with only Celery."""
    large = client.run(ROWS, {"raw_csv": client.upload(io.BytesIO(table(marker, 9000).encode()), "csv")})
    dataset = recipe(step("read", "ingest.dataset"))
    typed = client.run(dataset, {"read.file": client.upload(io.BytesIO(table(marker, 50).encode()), "csv")})
    batch = client.wait(
        client.submit("run-batch", {"recipe": ROWS, "cases": [{"raw_csv": table(marker)}] * 2})
    )
    assert large.succeeded and typed.succeeded and batch.succeeded, typed.error
    request = {
        "recipe": ROWS,
        "inputs": {"raw_csv": table(marker)},
        "meta": {"scope": scope, "idempotency_key": marker},
    }

    def send(task, kwargs):
        return fleet.celery.send_task(f"verbfleet.{task}", kwargs=kwargs, queue="verbfleet").get(60)

    plain, _ = send("run-recipe", request), send("run-recipe", request)
    assert marker in str(send("job", {"job_id": plain["id"]}))
    blocked = send("run-recipe", {marker: 1, "meta": {"scope": scope}})
    return [large.id, typed.id, batch.id, plain["id"], blocked["id"]]


@pytest.mark.parametrize("what", ["scope", "jobs"])
def test_over_http_a_marker_is_gone_from_everywhere_and_the_rest_stays(fleet, what):
    marker, scope, other = (
        f"marker{uuid.uuid4().hex}",
        f"gone-{what}",
        f"gone-{what}-not" if what == "scope" else "gone-jobs",
    )
    owner, neighbour = (
        Client(url=fleet.api.url, token=fleet.api.token("owner", name)) for name in (scope, other)
    )
    with owner, neighbour:
        kept = neighbour.run(ROWS, {"raw_csv": table("kept", 9000)})
        job_ids = fill(fleet, owner, scope, marker)
        assert fleet.places_of(marker) >= {"dump", "blobs/blobs", "redis/result", "redis/cache"}
        if what == "scope":
            assert owner.erase_scope(scope).jobs == 7
        else:
            assert sum(owner.erase(job_id).jobs for job_id in job_ids) == 7
        assert fleet.places_of(marker) == set()
        with pytest.raises(NotFound):
            owner.job(job_ids[0])
        assert len(neighbour.output(kept.id, "rows")) == 9000
        neighbour.export_receipt(kept.id, fleet.folder / f"{what}.zip")


def test_only_an_owner_erases_and_only_in_its_own_scope(fleet):
    job = fleet.fleet.service("theirs").submit("run-recipe", {})
    for token, status in ((fleet.api.token("review", "theirs"), 403), (fleet.api.token("owner"), 404)):
        with fleet.api.http(token) as http:
            assert_problem(http.delete(f"/v1/jobs/{job.id}"), status)
            assert_problem(http.delete("/v1/scopes/theirs"), status)
    assert fleet.store.jobs.get(job.id)


def test_gc_takes_a_jobs_result_out_of_redis(fleet):
    job = fleet.run("run-recipe", {"recipe": "ab-candidate-selection"})
    result = f"celery-task-meta-{job.id}"
    eventually(lambda: fleet.redis.client().exists(result))
    fleet.store.events.mark_delivered([job.id])
    fleet.store.database.run(update(jobs).where(jobs.c.id == job.id).values(finished_at=1))
    assert (
        command_json("gc", "--older-than=1d", **fleet.settings.model_dump(exclude_defaults=True))["jobs"] == 1
    )
    assert not fleet.redis.client().exists(result)


def test_with_no_broker_the_home_folder_keeps_no_trace_and_what_is_shared_stays(tmp_path):
    marker, shared = f"marker{uuid.uuid4().hex}", {"raw_csv": table("shared", 9000)}
    with Client(home=tmp_path) as client:
        twins = [client.run(ROWS, shared) for _ in "abc"]
        job = client.run(ROWS, {"raw_csv": table(marker, 9000)})
    assert places_of(marker, tmp_path)
    for each in (job, twins[0]):
        assert "Erased 1 jobs" in command("erase", each.id, home=tmp_path).stdout
    assert places_of(marker, tmp_path) == set()
    with Client(home=tmp_path) as client:
        client.erase(client.run(ROWS, {"raw_csv": table("other")}))
        assert len(client.output(twins[1].id, "rows")) == 9000
    assert command("erase", "--scope=default", home=tmp_path).exit_code == 1  # Nobody said yes.
    assert command_json("erase", "--scope=default", "--yes", home=tmp_path)["jobs"] == 2
    assert places_of("shared,", tmp_path) == set()


def test_a_running_family_is_stopped_first_and_a_child_is_not_erased_alone(open_fleet, gate, trail):
    service = open_fleet().service()
    parent = service.submit("fan", {"value": [["echo", {"gate": str(gate), "trail": str(trail)}]] * 3})
    [child] = eventually(lambda: starts(trail))
    with pytest.raises(Conflict, match=f"got its data from job {parent.id}"):
        service.erase(child.job_id)
    assert (service.erase(parent.id).jobs, service.jobs().jobs) == (4, [])


def test_a_process_forgets_the_nodes_of_an_erased_scope(tmp_path):
    with Fleet(Settings(home=tmp_path)) as fleet:
        team = Team(fleet, "erased")
        team.adopt(slug_node())
        assert "text.slugify" in fleet.resources.catalog("erased")
        fleet.service("erased").erase_scope("erased")
        assert "text.slugify" not in fleet.resources.catalog("erased")


def test_another_machine_drops_its_copies_of_the_scope(fleet, tmp_path):
    for scope in ("copied", "spared"):
        (tmp_path / "copies" / scope).mkdir(parents=True)
    machine = ErasedCopies(Settings(work_dir=tmp_path), fleet.store.metadata)
    fleet.fleet.service("copied").erase_scope("copied")
    machine.drop()
    assert [folder.name for folder in (tmp_path / "copies").iterdir()] == ["spared"]
