from itertools import pairwise

from standardwebhooks.webhooks import Webhook

from tests.support.databases import new_database
from tests.support.receiver import Receiver
from tests.support.servers import eventually, free_port
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import starts


def test_three_workers_fire_each_tick_once_past_a_hanging_receiver_and_one_that_was_down(tmp_path):
    settings = {"database_url": new_database("postgresql", tmp_path), "allowed_hosts": "127.0.0.1"}
    with RealToyFleet(tmp_path, **settings) as fleet, Receiver() as hanging:
        fleet.start_workers(3)
        pipelines, port = fleet.service.pipelines, free_port()
        pipelines.webhooks.add({"name": "hang", "url": f"{hanging.url}/hang"})
        secret = pipelines.webhooks.add({"name": "down", "url": f"http://127.0.0.1:{port}"}).secret
        request = {"value": "{{ tick }}", "trail": str(tmp_path / "trail")}
        every_second = {"cron": "* * * * * *", "missed": "all", "overlap": "allow"}
        pipelines.schedules.add({"name": "often", "verb": "echo", "request": request, **every_second})

        eventually(lambda: len(starts(tmp_path / "trail")) >= 4 and hanging.received)
        pipelines.schedules.pause("often")
        ticks = pipelines.schedules.ticks("often", 1000)
        jobs = [fleet.settled(tick.job_id) for tick in ticks]
        assert {(newer.time - older.time).total_seconds() for newer, older in pairwise(ticks)} == {1}
        assert sorted(start.job_id for start in starts(tmp_path / "trail")) == sorted(job.id for job in jobs)
        assert len(fleet.service.jobs(limit=1000).jobs) == len(ticks)

        # Each worker's one slot shares its process with the threads that wait for the receiver.
        waiting = {sent.headers["webhook-id"] for sent in hanging.received}
        assert fleet.run("echo", {}).succeeded
        assert any(
            each.id in waiting and not each.error for each in pipelines.webhooks.deliveries("hang", 99)
        )

        eventually(lambda: any(each.error for each in pipelines.webhooks.deliveries("down", 99)))
        with Receiver(port) as back:
            eventually(lambda: pipelines.webhooks.get("down").pending == 0)
        heard = {Webhook(secret).verify(sent.body, sent.headers)["data"]["job_id"] for sent in back.received}
        assert heard > {job.id for job in jobs}
