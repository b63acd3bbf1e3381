"""A dataset's parts are blobs that only its manifest names."""

import pytest
from sqlalchemy import update

from tests.support.operating import age_files, command, command_json
from tests.support.recipes import recipe, step
from verbfleet import Client
from verbfleet.errors import NotFound
from verbfleet.settings import Settings
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.store import Store


def test_gc_keeps_a_part_backup_carries_it_and_its_damage_is_named_and_mended(tmp_path):
    home, source, document = tmp_path / "home", tmp_path / "a.csv", recipe(step("read", "ingest.dataset"))
    source.write_text("n\n1\n2\n")
    with Client(home=home) as client:
        job = client.run(document, {"file": source})
    [part] = job.outputs["read"]["rows"]["parts"]
    [path] = home.glob(f"blobs/blobs/*/*/{part['pin'][-64:]}*")
    content = path.read_bytes()

    age_files(home / "blobs", 3 * 86_400)
    Store(Settings(home=home)).database.run(update(nouns).values(used_at=0))
    assert command_json("gc", "--older-than=1d", home=home)["blobs"] == 0
    command("backup", tmp_path / "whole", home=home)
    assert (tmp_path / "whole" / path.relative_to(home)).read_bytes() == content

    path.write_bytes(content[:10] + b"rot" + content[13:])
    with pytest.raises(NotFound, match=part["pin"]):
        command("backup", tmp_path / "damaged", home=home)
    with Client(home=home) as client:
        assert client.run(document, {"file": source}).succeeded
    assert path.read_bytes() == content
