import io

import pytest

from verbfleet.errors import NotFound
from verbfleet.settings import Settings
from verbfleet.store.blobs.local import LocalBlobs
from verbfleet.store.blobs.store import open_blobs


def parquet(number):
    return b"PAR1" + bytes([number]) * 992 + b"PAR1"


@pytest.fixture
def local(tmp_path):
    settings = Settings(home=tmp_path, local_copy_bytes=2500)
    return LocalBlobs(open_blobs(settings), settings, "default")


def test_parquet_is_stored_as_it_is_and_linked_and_anything_else_is_unpacked(local, tmp_path):
    pins = [local.blobs.put_stream("default", io.BytesIO(data), 2000) for data in (parquet(1), b"a,b\n" * 99)]
    for name, pin in zip("ab", pins, strict=True):
        local.place(pin, tmp_path / name)
    assert (tmp_path / "a").samefile(local.blobs.plain_file("default", pins[0]))
    assert ((tmp_path / "b").read_bytes(), local.blobs.plain_file("default", pins[1])) == (
        b"a,b\n" * 99,
        None,
    )
    (tmp_path / "a").write_bytes(parquet(2))
    with pytest.raises(NotFound, match="does not match its digest"):
        local.place(pins[0], tmp_path / "c")


def test_copies_of_remote_parts_are_reused_and_bounded(local, tmp_path, monkeypatch):
    monkeypatch.setattr(local.blobs, "plain_file", lambda *_: None)
    pins = [local.blobs.put("default", parquet(number)) for number in range(4)]
    for pin in pins:
        local.place(pin, tmp_path / pin[7:], keep=pin != pins[3])
        (tmp_path / pin[7:]).unlink()
    copies = {path.name for path in tmp_path.glob("work/copies/*/*")}
    assert len(copies) == 2 and pins[3][7:] not in copies
    monkeypatch.setattr(local.blobs, "stream", None)
    local.place(f"sha256:{min(copies)}", tmp_path / min(copies))
