"""Runs and batches that did not end well: finding them, seeing why, and trying again."""

import json
import re

from tests.interfaces.console.test_pages import cards, run, text_of
from tests.support.console import SALES, report_recipe, settled
from verbfleet.engine.run.executor_client import ExecutorClient
from verbfleet.errors import Crashed, Refusal
from verbfleet.store.database.tables.jobs import jobs as table


def listed(someone, query):
    return re.findall(r'id="job-([\w-]+)"', someone.get(f"/?{query}").text)


def id_of(response):
    return response.url.path.split("/")[3]


def fail_at(monkeypatch, step_id, error):
    real = ExecutorClient.step

    def step(self, step, **options):
        if step.step_id == step_id:
            raise error
        return real(self, step, **options)

    monkeypatch.setattr(ExecutorClient, "step", step)


def preview(someone, service, job, name):
    assert f"/outputs/{name}" in someone.get(f"/jobs/{job.id}?step={name.partition('.')[0]}").text
    shorter = service.wait(id_of(someone.post(f"/jobs/{job.id}/outputs/{name}")), 60)
    return re.findall(r"<td[^>]*>([^<]*)", someone.get(f"/jobs/{shorter.id}/outputs/{name}").text)


def test_the_list_is_searched_and_a_short_id_opens_its_job(person, service):
    request = {
        "recipe": report_recipe("Zürich"),
        "inputs": {"raw_csv": SALES},
        "meta": {"labels": {"a": "b"}},
    }
    someone, job, other = person(), settled(service, "run-recipe", request), run(service)
    day = job.created_at.date()
    for query in (
        "q=zurich",
        f"q={job.id[:8]}",
        "label=a%3Db",
        f"q=a=b&by=author&since={day}&until={day}&verb=",
    ):
        assert listed(someone, query) == [job.id], query
    assert listed(someone, "by=author") == [other.id, job.id] and not listed(someone, "until=2000-01-01")
    # These zones are 25 hours apart, so no moment is on one date in both.
    days = (listed(someone, f"since={day}&until={day}&zone=Pacific/{z}") for z in ("Kiritimati", "Pago_Pago"))
    assert not all(days)
    assert job.id in text_of(someone.get(f"/jobs/{job.id[:8]}"))
    assert "no time zone" in someone.get(f"/?since={day}&zone=../x").text


def test_a_failed_step_is_under_failed_and_the_steps_before_it_have_a_preview(person, service):
    someone, done, failed = person(), run(service), run(service, report_recipe(group="regin"))
    assert (listed(someone, "state=failed"), listed(someone, "state=done")) == ([failed.id], [done.id])
    assert preview(someone, service, failed, "gate.rejected") == ["west", "4"]
    assert preview(someone, service, failed, "gate.passed")[:2] == ["north", "30"]
    assert len(service.jobs(search="up to gate").jobs) == 1
    assert ">Preview<" not in "".join(
        someone.get(f"/jobs/{failed.id}?step={s}").text for s in ("sum", "report")
    )


def test_each_retry_is_credited_to_who_asked_and_says_if_it_starts_nothing(person, service, monkeypatch):
    one, another = person("night-shift"), person("day-shift")
    with monkeypatch.context() as patch:
        fail_at(patch, "sum", Refusal("it needs more memory", code="memory_limit_exceeded"))
        first = run(service)
        assert ">Retry<" in one.get(f"/jobs/{first.id}").text
        second = service.wait(id_of(one.post(f"/jobs/{first.id}/retry")), 60)
    third = service.wait(id_of(another.post(f"/jobs/{first.id}/retry")), 60)
    assert [(job.actor, job.retry_of, job.succeeded) for job in (second, third)] == [
        ("night-shift", first.id, False),
        ("day-shift", second.id, True),
    ]
    assert "retried by day-shift first sent by author" in text_of(one.get(f"/jobs/{third.id}"))
    page = one.get(f"/jobs/{first.id}").text
    assert "/retry" not in page and f'/jobs/{third.id}">The latest try' in page
    again = one.post(f"/jobs/{first.id}/retry")
    assert id_of(again) == third.id and "nothing new was started" in text_of(again)


def test_a_crashed_run_shows_its_step(person, service, monkeypatch):
    fail_at(monkeypatch, "sum", Crashed("the sandbox was killed by SIGSEGV"))
    someone, job = person(), run(service)
    assert job.state == "failed" and job.error.message.endswith("last seen at 'sum'")
    assert [tone for tone, _ in cards(someone.get(f"/jobs/{job.id}"))] == ["", "", "failed", ""]
    assert preview(someone, service, job, "gate.rejected") == ["west", "4"]


def cases(response):
    rows = re.findall(
        r"<li>(.*?)</li>", response.text.partition('id="cases"')[2].partition("</section>")[0], re.S
    )
    return [(words[0], words[-1]) for words in (re.sub("<[^>]*>", " ", row).split() for row in rows)]


def test_a_batch_whose_cases_all_fail_has_failed_and_only_failed_cases_are_retried(
    person, service, monkeypatch
):
    someone = person()
    request = {
        "recipe": report_recipe(),
        "cases": {"march": {"raw_csv": SALES}, "april": {"raw_csv": "a\n1\n"}},
    }
    with monkeypatch.context() as patch:
        fail_at(patch, "sum", Refusal("it needs more memory", code="memory_limit_exceeded"))
        batch = settled(service, "run-batch", request)
    assert (batch.succeeded, batch.error.code, batch.result["failed"]) == (False, "all_cases_failed", 2)
    assert listed(someone, "state=failed&verb=run-batch") == [batch.id]
    assert [job.title for job in service.jobs(search="april").jobs] == ["Case april of Sales by region"]

    second = service.wait(id_of(someone.post(f"/jobs/{batch.id}/retry")), 60)
    page = someone.get(f"/jobs/{second.id}")
    assert cases(page) == [("april", "failed"), ("march", "done")] and 'pill warn">1 of 2 failed' in page.text
    third = service.wait(id_of(someone.post(f"/jobs/{second.id}/retry")), 60)
    kept = [
        a["job_id"] == b["job_id"] for a, b in zip(second.result["cases"], third.result["cases"], strict=True)
    ]
    assert kept == [True, False]


def test_a_running_or_cancelled_batch_lists_its_cases(person, service, monkeypatch):
    someone, seen, real = person(), [], ExecutorClient.step
    monkeypatch.setattr("verbfleet.verbs.run_batch.MAX_OPEN_CASES", 2)

    def look_and_cancel(self, step, **options):
        if not seen:
            (batch,) = service.jobs(verb="run-batch").jobs
            seen.append(cases(someone.get(f"/jobs/{batch.id}")))
            service.cancel(batch.id)
        return real(self, step, **options)

    monkeypatch.setattr(ExecutorClient, "step", look_and_cancel)
    request = {"recipe": report_recipe(), "cases": {name: {"raw_csv": SALES} for name in "abc"}}
    batch = settled(service, "run-batch", request)
    assert seen[0][0] == ("a", "running") and seen[0][2] == ("c", "started")
    assert cases(someone.get(f"/jobs/{batch.id}")) == [
        ("a", "cancelled"),
        ("b", "cancelled"),
        ("c", "started"),
    ]


def test_the_inbox_counts_every_question(fleet, person, service):
    job = settled(service, "compose-recipe", {"goal": "Count"})
    jobs = fleet.store.jobs
    row = next(jobs.rows([job.id], table))._asdict()
    with fleet.store.database.transaction() as connection:
        connection.execute(table.insert(), [row | {"seq": None, "id": f"{job.id}-{n}"} for n in range(120)])
    assert re.search(r"Inbox 121", text_of(person().get("/")))
    assert json.loads(row["question"])["prompt"] in text_of(person().get("/inbox"))
