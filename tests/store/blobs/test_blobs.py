import errno
import io
import os
import random
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.operating import age_files
from tests.support.servers import S3, free_port, shared
from verbfleet.errors import Misconfigured, NotFound, Refusal, TooLarge, Unavailable
from verbfleet.schemas.canonical import pin_of
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs

LARGE = random.Random(1).randbytes(9 << 20)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


class Endless(io.RawIOBase):
    def read(self, size):
        return bytes(size)


@pytest.fixture
def s3(monkeypatch):
    server = shared(S3)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def folder(tmp_path):
    return open_blobs(Settings(home=tmp_path))


@pytest.fixture(params=["folder", "s3"])
def blobs(request):
    found = request.getfixturevalue(request.param)
    return found if request.param == "folder" else open_blobs(Settings(blob_url=found.new_bucket()))


def files(blobs):
    return [file for name in ("blobs", "drafts") for file in blobs.backend.list(name)]


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", LARGE], ids=len)
def test_every_way_of_storing_gives_the_contents_pin(blobs, data):
    pins = {
        "a": blobs.put("a", data),
        "b": blobs.put_stream("b", io.BytesIO(data), len(data)),
        "c": blobs.put_stream("c", Pipe(data), len(data)),
    }
    assert set(pins.values()) == {pin_of(data)}
    assert all(blobs.get(scope, pin) == data for scope, pin in pins.items())


def test_a_blob_is_not_seen_from_another_scope(blobs):
    pin = blobs.put("Team", b"private")
    assert not blobs.touch("team", pin)
    with pytest.raises(NotFound, match="team"):
        blobs.stream("team", pin)
    assert [(blob.scope, blob.pin) for blob in blobs.list()] == [("Team", pin)]


def test_names_cannot_leave_the_root(folder):
    folder.claim_fleet_id("ours")
    with pytest.raises(NotFound):
        folder.get("default", "sha256:../../../fleet-id")
    with pytest.raises(Refusal, match="scope"):
        folder.put("../elsewhere", b"x")


def test_blobs_are_stored_compressed(folder):
    folder.put("default", b"checkout,1,200,48\n" * 100_000)
    assert next(folder.list()).stored_bytes < 20_000


def test_a_file_that_is_there_already_is_read_once_and_not_written(folder, monkeypatch):
    pin = folder.put("default", LARGE)
    monkeypatch.setattr(folder.backend, "stage", None)
    stream = io.BytesIO(b"skipped" + LARGE)
    stream.seek(len(b"skipped"))
    assert folder.put_stream("default", stream, 1 << 30) == pin


def test_a_file_taken_for_new_that_is_there_already_is_kept_once(folder):
    pin = folder.put("default", LARGE)
    assert folder.put_stream("default", io.BytesIO(LARGE), 1 << 30, likely_new=True) == pin
    assert len(files(folder)) == 1 and folder.get("default", pin) == LARGE


def test_a_stream_past_the_limit_is_refused_in_bounded_memory_and_leaves_nothing(blobs):
    tracemalloc.start()
    with pytest.raises(TooLarge, match="67,108,864 bytes"):
        blobs.put_stream("default", Endless(), 64 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20
    assert files(blobs) == []


def test_a_file_past_the_limit_is_refused_unread(folder):
    stream = io.BytesIO(b"12345")
    stream.read = None
    with pytest.raises(TooLarge):
        folder.put_stream("default", stream, 4)


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: b"junk", lambda data: b""])
def test_a_damaged_blob_is_never_read_and_storing_it_again_mends_it(blobs, damage):
    data = LARGE[:5000]
    pin = blobs.put("default", data)
    [file] = files(blobs)
    with blobs.backend.open(file.path) as stored, blobs.backend.stage() as staged:
        staged.write(damage(stored.read()))
        staged.publish(file.path, durable=False)
    with pytest.raises(NotFound, match="does not match its digest"):
        next(blobs.stream("default", pin))
    assert blobs.get("default", blobs.put("default", data)) == data


def test_the_first_fleet_to_claim_a_root_has_it(blobs):
    assert blobs.fleet_id() is None
    with ThreadPoolExecutor(4) as pool:
        owners = set(pool.map(blobs.claim_fleet_id, "abcd"))
    assert owners == {blobs.claim_fleet_id("late")} < set("abcd")


def test_only_a_blob_unused_since_the_cutoff_is_deleted(blobs):
    used, unused = blobs.put("default", b"used"), blobs.put("default", b"unused")
    assert not blobs.delete_unused("default", unused, time.time() - 60)
    time.sleep(1.1)  # S3 tells time in whole seconds.
    cutoff = time.time() - 0.05
    assert blobs.touch("default", used)
    assert [blobs.delete_unused("default", pin, cutoff) for pin in (used, unused)] == [False, True]
    assert [blob.pin for blob in blobs.list()] == [used]


def test_a_blob_that_is_put_while_it_is_collected_stays(folder, tmp_path):
    start = threading.Barrier(2)

    def collect(pin):
        start.wait()
        folder.delete_unused("default", pin, time.time() - 60)

    with ThreadPoolExecutor(1) as pool:
        for _ in range(200):
            pin = folder.put("default", b"contested")
            age_files(tmp_path, 3600)
            collecting = pool.submit(collect, pin)
            start.wait()
            folder.put("default", b"contested")
            collecting.result()
            assert folder.get("default", pin) == b"contested"


def test_on_s3_a_put_that_meets_a_deletion_waits_and_writes_again(s3, monkeypatch):
    url = s3.new_bucket()
    collector, writer = open_blobs(Settings(blob_url=url)), open_blobs(Settings(blob_url=url))
    pin = writer.put("default", b"contested")
    delete, puts = collector.backend.delete, []

    def delete_once_a_put_has_begun(path):
        if path.startswith("blobs/"):
            puts.append(pool.submit(writer.put, "default", b"contested"))
            while not list(collector.backend.list("used")):
                pass
        delete(path)

    monkeypatch.setattr(collector.backend, "delete", delete_once_a_put_has_begun)
    with ThreadPoolExecutor(1) as pool:
        assert collector.delete_unused("default", pin, time.time() + 60)
    assert writer.get("default", puts[0].result()) == b"contested"


def test_blobs_work_on_both_sides_of_a_fork(blobs):
    before = blobs.put("default", b"before")
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            blobs.put("default", blobs.get("default", before) + b" and after")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert blobs.get("default", pin_of(b"before and after")) == b"before and after"


def test_a_disk_that_fills_is_named_and_nothing_is_half_written(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    folder.put("default", b"earlier")
    before = files(folder)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Unavailable, match="No space left on device"):
        folder.put_stream("default", Pipe(LARGE), 1 << 30)
    assert files(folder) == before


def test_an_unreachable_or_absent_bucket_is_named(s3, monkeypatch):
    with pytest.raises(Unavailable, match=r"s3://absent.*NoSuchBucket"):
        open_blobs(Settings(blob_url="s3://absent")).put("default", b"x")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable, match="Could not connect"):
        open_blobs(Settings(blob_url="s3://absent")).get("default", pin_of(b"x"))


@pytest.mark.parametrize("url", ["gs://bucket", "s3://", "s3://key:secret@bucket"])
def test_an_unusable_url_is_refused(url):
    with pytest.raises(Misconfigured, match="VERBFLEET_BLOB_URL must be"):
        open_blobs(Settings(blob_url=url))


def test_s3_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "verbfleet.store.blobs.s3", raising=False)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(Misconfigured, match=r"verbfleet\[s3\]"):
        open_blobs(Settings(blob_url="s3://bucket"))


@pytest.mark.parametrize(
    "store", [lambda b, d: b.put("a", d), lambda b, d: b.put_stream("a", io.BytesIO(d), 99)]
)
def test_storing_the_same_content_mends_a_damaged_blob(blobs, store):
    pin, other = store(blobs, b"the right content"), blobs.put("b", b"another valid blob")
    [path, other_path] = sorted(file.path for file in files(blobs))
    stored = blobs.backend.open(path).read()
    for damaged in (
        stored.replace(b"right", b"wrong"),
        stored[:9],
        b"",
        blobs.backend.open(other_path).read(),
    ):
        blobs.backend.delete(path)
        blobs.backend.create(path, damaged)
        assert store(blobs, b"the right content") == pin != other
        assert blobs.get("a", pin) == b"the right content"


def test_s3_gets_the_region_of_aws_region_and_no_checksum_that_other_vendors_refuse(s3, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    blobs, sent = open_blobs(Settings(blob_url=s3.new_bucket())), []
    blobs.backend.client.meta.events.register(
        "before-send", lambda request, **_: sent.append(request.headers)
    )
    assert [blobs.get("a", blobs.put("a", data)) for data in (b"small", LARGE)] == [b"small", LARGE]
    assert all(b"/eu-north-1/s3/" in headers["Authorization"] for headers in sent)
    assert [name for headers in sent for name in headers if "checksum" in name.lower()] == []


def test_an_endpoint_without_a_scheme_is_named(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"127.0.0.1:{s3.port}")
    with pytest.raises(Misconfigured, match="AWS_ENDPOINT_URL must start with https://"):
        open_blobs(Settings(blob_url="s3://bucket")).put("a", b"")


def test_deleting_a_scope_leaves_those_with_similar_names(blobs):
    for scope in ("a", "A", "ab"):
        blobs.put(scope, b"same")
    blobs.backend.create("damaged/blobs/a/00/00.zst", b"rotten")
    assert blobs.delete_scope("a") == 1
    assert (sorted(blob.scope for blob in blobs.list()), list(blobs.backend.list("damaged"))) == (
        ["A", "ab"],
        [],
    )
