"""Finding jobs, on both databases and through every way in."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from sqlalchemy import update

from tests.support.api import ServeThread, assert_problem
from tests.support.console import report_recipe
from tests.support.databases import new_database
from verbfleet import Client
from verbfleet.errors import Conflict, NotFound, TooLarge
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.intake import Sender
from verbfleet.schemas.job import Findings
from verbfleet.settings import Settings
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.tables.jobs import jobs

NEVER = Sender("shop", not_before=2**33)
MARCH = datetime(2026, 3, 1, 23, 30, tzinfo=UTC)
IDS = {
    "zurich": "0a1b2c3d-0000-4000-8000-000000000001",
    "margin": "face2026-0000-4000-8000-000000000002",
    "bundled": "77777777-0000-4000-8000-000000000003",
    "old": "77777777-ffff-4000-8000-000000000004",
    "blocked": "nightly:4",
}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def fleet(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("search")
    with Fleet(Settings(home=home, database_url=new_database(request.param, home))) as fleet:
        pin = fleet.service("shop").put_noun({"title": "100% of the net_margin"})
        for name, actor, body in (
            (
                "zurich",
                "billing",
                {"recipe": {"title": "Sales in ZÜRICH"}, "meta": {"labels": {"team": "Ops"}}},
            ),
            ("margin", "etl", {"recipe": pin, "meta": {"labels": {"team": "ops", "run": "a=1"}}}),
            ("bundled", "etl", {"recipe": "tabular-anomaly-triage", "meta": {"title": " Sales\u00a0check "}}),
        ):
            fleet.intake.admit(IDS[name], "run-recipe", body, replace(NEVER, actor=actor))
        old = NewJob(
            IDS["old"], "shop", "compose-recipe", "q", json.dumps({"goal": "Old\0 sales"}), wake_at=2**33
        )
        fleet.store.jobs.accept(old)
        fleet.store.jobs.refuse(NewJob(IDS["blocked"], "shop", "v", "q", "{}"), Findings(outcome="blocked"))
        fleet.store.database.run(
            update(jobs).where(jobs.c.id == IDS["zurich"]).values(created_at=MARCH.timestamp())
        )
        yield fleet


@pytest.fixture(scope="module")
def served(fleet):
    with ServeThread(fleet) as served:
        yield served


FOUND = [
    ({"search": "sales"}, "old bundled zurich"),
    ({"search": "zurich  SALES"}, "zurich"),
    ({"search": "Zu\u0308rich"}, "zurich"),
    ({"search": "%"}, "margin"),
    ({"search": "t_m"}, "margin"),
    ({"search": "s_l"}, ""),
    ({"search": "team=ops"}, "margin zurich"),
    ({"search": "billing"}, "zurich"),
    ({"search": "0A1B2C3D"}, "zurich"),
    ({"search": "nightly:4"}, "blocked"),
    ({"search": "face"}, ""),
    ({"search": "\0"}, ""),
    ({"labels": {"team": "ops", "run": "a=1"}}, "margin"),
    ({"actor": "etl", "search": "sales"}, "bundled"),
    ({"failed": True}, "blocked"),
    ({"failed": False, "state": "done"}, ""),
    ({"since": date(2026, 3, 1), "until": date(2026, 3, 1)}, "zurich"),
    ({"until": datetime(2026, 3, 1)}, ""),
    ({"until": MARCH.astimezone(timezone(timedelta(hours=9)))}, "zurich"),
    ({"since": date(2026, 3, 2), "actor": "billing"}, ""),
]


def test_each_filter_finds_its_jobs_directly_and_over_http(fleet, served):
    with Client(url=served.url, token=served.token(scope="shop")) as client:
        for wanted, names in FOUND:
            for found in (fleet.service("shop").jobs(**wanted).jobs, client.jobs(**wanted)):
                assert [job.id for job in found] == [IDS[name] for name in names.split()], wanted
        assert [job.title for job in client.jobs(search="sales")] == [
            "Old sales",
            "Sales check",
            "Sales in ZÜRICH",
        ]
        assert client.job("face2026").id == IDS["margin"]
    assert fleet.service("elsewhere").jobs(search="sales").jobs == []


def test_a_short_id_names_one_job_of_the_scope(fleet):
    assert fleet.service("shop").wait("0a1b2c3d", 0).id == IDS["zurich"]
    with pytest.raises(Conflict, match=f"{IDS['bundled']} or {IDS['old']}"):
        fleet.service("shop").job("77777777")
    for scope, text in (("elsewhere", "0a1b2c3d"), ("elsewhere", "77777777"), ("shop", "nightly:")):
        with pytest.raises(NotFound):
            fleet.service(scope).job(text)


def test_a_search_that_cannot_be_read_is_refused(fleet, served):
    with pytest.raises(TooLarge, match="at most 16 words"):
        fleet.service("shop").jobs(search="a " * 17)
    with served.http(served.token(scope="shop")) as http:
        assert "since" in assert_problem(http.get("/v1/jobs?since=March"), 422)


def test_a_run_of_a_published_recipe_has_its_title_and_its_name(fleet):
    fleet.service("named").pipelines.library.publish(
        report_recipe("Sales by region") | {"recipe_id": "sales"}
    )
    sent = fleet.intake.admit("named", "run-recipe", {"recipe": "sales@1"}, replace(NEVER, scope="named"))
    assert sent.job.title == "Sales by region (sales@1)"
