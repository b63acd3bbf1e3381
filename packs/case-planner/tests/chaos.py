"""Real workers, killed while a target holds their call. `make chaos-cases` runs it."""

import threading

from tests.support.fleet import RealFleet
from tests.support.servers import Postgres, eventually
from verbfleet import Client

from case_planner.example import shop as shop_module

from .support import HANG, SHOP_TOOLS, entity, manual, reading
from .test_gate import BUYER, CASE, ITEM, PURCHASE

SLOW_COMMIT = """
create table accounts (id serial primary key);
create function linger() returns trigger language plpgsql as 'begin perform pg_sleep(3); return null; end';
create constraint trigger slow after insert on accounts initially deferred
    for each row execute function linger();
"""


def test_a_killed_worker_makes_nothing_twice_where_the_target_can_tell(tmp_path, shop, service, monkeypatch):
    import psycopg

    ordered, released, perform = threading.Event(), threading.Event(), shop_module.Handler.perform

    def commit_and_hold_the_reply(handler, body):
        data = perform(handler, body)
        ordered.set()
        released.wait(60)
        return data

    monkeypatch.setattr(shop_module.Handler, "perform", commit_and_hold_the_reply)
    service.replies = [HANG]
    account = {"connection": "pg", "statement": "insert into accounts default values returning id"}
    thing = {"connection": "service", "method": "POST", "path": "/things"}
    more = [{"name": "a", "makes": "account", "sql": account}, {"name": "t", "makes": "thing", "http": thing}]
    answer = reading(entity("account", "account"), BUYER, ITEM, PURCHASE, entity("thing", "thing"), manual(1))
    with (
        Postgres() as postgres,
        psycopg.connect(postgres.url(), autocommit=True) as db,
        RealFleet(tmp_path / "fleet", lease_seconds=3) as fleet,
        Client(home=fleet.settings.home, broker_url=fleet.redis.url) as client,
    ):
        db.execute(SLOW_COMMIT)
        urls = {"pg": postgres.url(), "shop": f"sqlite:///{shop.database}"}
        for name, url in (urls | {"shop_api": shop.url, "service": service.url}).items():
            client.add_connection(name, url, writable=True)
        worker = fleet.start_worker()
        tools = {"tools": [*SHOP_TOOLS["tools"], *more]}
        job = client.answer(
            client.wait(client.submit("cases.plan", {"source": CASE, "tools": tools})), answer
        )

        def committing():
            return db.execute("select 1 from pg_stat_activity where wait_event = 'PgSleep'").fetchone()

        for moment in (committing, ordered.is_set, lambda: service.requests):
            eventually(moment, seconds=120)
            worker.kill()
            if ordered.is_set():
                released.set()
            worker = fleet.start_worker()
        job = client.wait(job.id, timeout=120)
        assert db.execute("select id from accounts").fetchall() == [(1,)]
    assert (shop.counts(), len(service.requests)) == ([1, 1, 1], 2)
    assert [each["name"] for each in job.result["manifest"]["entities"] if "mayBeDuplicated" in each] == [
        "thing"
    ]
