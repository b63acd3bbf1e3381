import io
import os
import time

import pytest

from verbfleet.store.blobs import checked_files, file_digests
from verbfleet.store.blobs.file_digests import FileDigests
from verbfleet.store.blobs.folder import Folder
from verbfleet.store.blobs.store import Blobs

PIN = "sha256:" + "a" * 64


def test_a_files_pin_is_remembered_once_it_has_settled_and_until_it_changes(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("one")
    digests, before = FileDigests(tmp_path), path.stat()
    digests.put(before, before, PIN)
    assert digests.get(before) is None
    monkeypatch.setattr(file_digests, "SETTLED_SECONDS", -1)
    digests.put(before, before, PIN)
    monkeypatch.setattr(file_digests, "_in_memory", {})
    assert digests.get(path.stat()) == PIN
    time.sleep(0.02)
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.get(path.stat()) is None


def test_a_large_blob_is_read_again_only_after_a_write_or_an_hour(tmp_path, monkeypatch):
    blobs, readings = Blobs(Folder(tmp_path)), []
    pin = blobs.put_stream("s", io.BytesIO(b"PAR1" + bytes(2 << 20)), 1 << 30)
    if not checked_files.is_checked(path := blobs.plain_file("s", pin)):
        pytest.skip("this file system has no extended attributes")
    monkeypatch.setattr(blobs, "stream", lambda *given: readings.append(1) or Blobs.stream(blobs, *given))
    assert blobs.reuse("s", pin) and blobs.reuse("s", pin) and readings == []
    with monkeypatch.context() as later:
        later.setattr(checked_files, "VALID_SECONDS", 0)
        assert blobs.reuse("s", pin) and readings == [1]
    with path.open("r+b") as file:
        file.write(b"PAR1!")
    assert not blobs.reuse("s", pin)
