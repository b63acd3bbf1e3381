import io
import json

import pytest

from tests.support.bundles import members_of, packed
from tests.support.databases import KINDS, new_database
from tests.support.flows import Lab, value_of
from tests.support.recipes import AB
from verbfleet import BlobRef, Refusal
from verbfleet.errors import Conflict
from verbfleet.interfaces.client.receipts import verify_bundle
from verbfleet.schemas.canonical import digest
from verbfleet.store.maintenance.gc import remove_old


def fan(flow, request):
    children = flow.map("each", "lab.child", request["children"], limit=request.get("limit", 100))
    return [child.result["value"] if child.succeeded else child.error.code for child in children]


def test_children_come_back_in_order_and_one_failure_spares_the_rest(lab):
    def child(flow, request):
        flow.sleep("wait", 100 - request["n"])
        return 6 // request["n"]

    lab.crash()
    assert value_of(lab.start(fan, child, request={"children": [{"n": n} for n in range(4)]})) == [
        "workflow_failed",
        6,
        3,
        2,
    ]
    assert value_of(lab.start(fan, child, request={"children": []})) == []


def test_one_caller_answers_for_all_below_a_parent_and_only_so_many_are_open(lab):
    def child(flow, request):
        if request.get("deep"):
            return flow.call("deeper", "lab.child", {"n": request["n"]}).result["value"]
        return flow.ask("double", int, prompt=str(request["n"]))

    job = lab.start(
        fan, child, request={"children": [{"n": n, "deep": n == 1} for n in range(5)], "limit": 2}
    )
    assert [question.prompt for question in job.child_questions] == ["0", "1"]
    assert job.question == job.child_questions[0] and (job.progress.done, job.progress.total) == (0, 5)
    with pytest.raises(Conflict, match="several questions, so name one"):
        lab.answer(job.id, 0)
    stranger = lab.perform("lab.child", {"n": 9})
    with pytest.raises(Conflict, match="is no question of job"):
        lab.answer(job.id, 0, question_id=stranger.question.id)
    while job.question:
        assert sum(not each.ended for each in lab.jobs(parent_id=job.id)) <= 2
        last = job.child_questions[-1]
        assert lab.answer(job, 2 * int(last.prompt), question_id=last.id).id == job.id
        job = lab.wait(job.id)
    assert value_of(job) == [0, 2, 4, 6, 8]


@pytest.fixture(params=KINDS)
def either_lab(request, tmp_path):
    with Lab(database_url=new_database(request.param, tmp_path)) as lab:
        lab.reset()
        yield lab


def test_a_retry_keeps_the_children_that_were_done_and_resumes_the_others(either_lab):
    lab = either_lab

    def child(flow, request):
        flow.step("effect", lab.counted(request["n"]))
        return request["n"] == 0 or flow.ask("go", bool, prompt="?")

    cancelled = lab.cancel(
        lab.start(fan, child, request={"children": [{"n": n} for n in range(4)], "limit": 2})
    )
    assert sorted(each.state for each in lab.jobs(parent_id=cancelled.id)) == [
        "cancelled",
        "cancelled",
        "done",
    ]
    job = lab.wait(lab.retry(cancelled))
    while job.question:
        job = lab.wait(lab.answer(job, True))
    assert (value_of(job), lab.calls) == ([True] * 4, dict.fromkeys(range(4), 1))


def test_children_and_products_are_held_to_the_fleets_limits():
    def child(flow, request):
        queued.append(lab._transport.count_queued())
        return "x" * request.get("size", 0)

    def grown(flow, request):
        flow.call("big", "lab.child", {"text": "x" * 5000})

    queued = []
    with Lab(max_queued_jobs=3, max_request_bytes=4000) as lab:
        assert value_of(lab.start(fan, child, request={"children": [{}] * 10})) == [""] * 10
        assert max(queued) == 2
        assert "request 1 of 'big' has 5,011 bytes" in lab.start(grown, child).error.message
        assert lab.start(child, request={"size": 5000}).error.code == "too_large"

        batch = lab.perform("run-batch", {"recipe": AB, "cases": [{}] * 50})
        assert "the manifest of 50 cases" in batch.error.message and not lab.jobs(parent_id=batch.id)
        batch = lab.perform("run-batch", {"recipe": AB, "cases": [{"é" * 150: 1}] * 11})
        assert batch.result["failed"] == 11 and len(lab._transport.noun(batch.result_pin)) <= 4000


def test_a_workflows_receipt_covers_its_request_answers_and_children_and_no_byte_can_change(lab, tmp_path):
    def report(flow, request):
        flow.ask("approve", bool, prompt="?")
        return flow.call("run", "run-recipe", {"recipe": AB}).result["receipt_sha256"]

    job = lab.start(report, request={"order": 7}, answers={"approve": True}, version="3")
    lab.export_receipt(job, path := tmp_path / "flow.tar")
    (keys := tmp_path / "keys.pem").write_text("".join(key.pem for key in lab._transport.public_keys()))
    receipt, members = verify_bundle(path, [keys]).receipt, members_of(path)
    assert (receipt.pack["version"], receipt.request_sha256) == ("3", digest({"order": 7}))
    assert receipt.signed_part() == job.workflow_receipt.signed_part()
    asked, called = json.loads(members["entries.json"])
    assert (asked["answer"], asked["by"]) == (True, "answerer")
    assert called["children"] == [{"outcome": "run_complete", "receipt_sha256": value_of(job)}]
    for name, body in members.items():
        path.write_bytes(packed(members | {name: body[:20][::-1] + body[20:]}))
        with pytest.raises(Refusal):
            verify_bundle(path, [keys])


def test_gc_keeps_what_a_waiting_workflow_its_retry_and_the_store_name(either_lab):
    lab = either_lab

    def child(flow, request):
        return "from the child"

    def remember(flow) -> list[BlobRef]:
        flow.store["kept"] = flow.save(b"in the store")
        return [flow.save(b"in a large result")] * 1000

    def patient(flow, request):
        saved, called = flow.step("remember", remember, flow), flow.call("child", "lab.child", {})
        flow.ask("go", bool, prompt="?")
        stored = BlobRef.model_validate(flow.step("recall", lambda: flow.store["kept"]))
        return [flow.read(saved[0]).decode(), flow.read(stored).decode(), called.result["value"]]

    waiting = lab.wait(lab.retry(lab.cancel(lab.start(patient, child))))
    lab.upload(io.BytesIO(b"unused"))
    removed = remove_old(lab._fleet.store.database, lab._fleet.blobs, 0, 0)
    assert (removed.jobs, removed.blobs) == (0, 1)
    assert value_of(lab.wait(lab.answer(waiting, True))) == [
        "in a large result",
        "in the store",
        "from the child",
    ]
