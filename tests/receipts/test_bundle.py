import io
import json
import tarfile
import tracemalloc

import pytest
from sqlalchemy import update

from tests.support.bundles import adopt, exported, made_elsewhere, members_of, packed
from tests.support.operating import age_files, command
from tests.support.recipes import AB, ab_variant, recipe, samples, step
from verbfleet import Client
from verbfleet.errors import NotFound, Refusal, TooLarge
from verbfleet.interfaces.client.receipts import export_bundle, read_keys, verify_bundle
from verbfleet.receipts.bundle import open_bundle
from verbfleet.receipts.ed25519 import PrivateKey
from verbfleet.schemas.canonical import canonical, sha256
from verbfleet.store.database.tables.nouns import nouns

TEXT = b"some words\n"
FILE = f"files/{sha256(TEXT)}"


@pytest.fixture(scope="module")
def whole(standing_client, tmp_path_factory):
    """A bundle with every kind of member, and its keys."""
    client = standing_client
    client.enter_fresh_scope()
    adopt(client._transport, "return {'result': inputs['text'].upper()}")
    job = client.run(recipe(step("own", "text.custom")), {"text": client.upload(io.BytesIO(TEXT))})
    return exported(client, job, tmp_path_factory.mktemp("bundle"))


@pytest.fixture
def refusal_of(whole, tmp_path):
    def check(data):
        (tmp_path / "changed.tar").write_bytes(data)
        with pytest.raises(Refusal) as raised:
            verify_bundle(tmp_path / "changed.tar", [whole[1]])
        return raised.value

    return check


def test_a_bundle_is_a_tar_of_the_envelope_recipe_inputs_nodes_files_and_outputs(whole):
    path, keys = whole
    members = members_of(path)
    assert list(members) == [
        "envelope.json",
        "recipe.json",
        "inputs.json",
        "nodes.json",
        FILE,
        "outputs.json",
    ]
    assert members[FILE] == TEXT
    assert json.loads(members["outputs.json"]) == {"own": {"result": "SOME WORDS\n"}}
    assert ".upper()" in json.loads(members["nodes.json"])[0]["source_code"]
    contents = verify_bundle(path, [keys])
    assert contents.members == {name: len(body) for name, body in members.items()}
    assert contents.adopted_nodes == ["text.custom"]


def test_a_change_to_any_one_byte_fails(whole, tmp_path):
    data, keys, path = whole[0].read_bytes(), read_keys([whole[1]]), tmp_path / "changed.tar"
    path.write_bytes(data)
    with path.open("r+b", buffering=0) as file:
        for offset, byte in enumerate(data):
            file.write(bytes([byte ^ 1 << offset % 8]))
            with pytest.raises(Refusal), open_bundle(path, keys):
                pass
            file.seek(offset)
            file.write(bytes([byte]))
    assert verify_bundle(path, [whole[1]]).members[FILE] == len(TEXT)


def test_base64_that_decodes_to_the_same_signature_still_fails(whole, refusal_of):
    data = bytearray(whole[0].read_bytes())
    data[data.rindex(b'=="}]}') - 1] += 1
    assert refusal_of(data).code == "envelope_malformed"


@pytest.mark.parametrize("name", ["recipe.json", "inputs.json", "nodes.json", FILE, "outputs.json"])
def test_the_refusal_names_the_member_that_was_changed_or_removed(whole, refusal_of, name):
    members = members_of(whole[0])
    changed = refusal_of(packed(members | {name: members[name] + b" "}))
    assert changed.code == "digest_mismatch" and changed.message.startswith(f"{name} was changed")
    del members[name]
    removed = refusal_of(packed(members))
    assert removed.code == "bundle_malformed" and name in removed.message


def test_anything_added_cut_off_or_repacked_fails(whole, refusal_of):
    data, members = whole[0].read_bytes(), members_of(whole[0])
    assert "'notes.txt', which was not signed" in refusal_of(packed(members | {"notes.txt": b"!"})).message
    assert "its end was changed" in refusal_of(data + b"\0").message
    assert "its end was changed" in refusal_of(data[:-1]).message
    assert "cut short inside envelope.json" in refusal_of(data[:700]).message
    with tarfile.open(whole[0]) as archive:
        first = archive.next()
    first.mtime = 1
    assert "packing it again" in refusal_of(first.tobuf(tarfile.USTAR_FORMAT) + data[512:]).message


@pytest.mark.parametrize("data", [b"", b"PK\x03\x04" * 500, bytes(4096), b'{"payload": ""}'], ids=len)
def test_what_is_no_bundle_is_called_so(refusal_of, data):
    assert "not what `verbfleet receipt export` writes" in refusal_of(data).message


@pytest.mark.parametrize(
    "envelope",
    [
        b"[]",
        b"null",
        b"\xff",
        b"[" * 5000,
        b'{"signatures":[]}',
        b'{"payload":7,"signatures":[{"keyid":1,"sig":2}]}',
    ],
    ids=len,
)
def test_a_malformed_envelope_is_refused(refusal_of, envelope):
    assert refusal_of(packed({"envelope.json": envelope})).code == "envelope_malformed"


def test_an_oversized_envelope_is_refused_unread(refusal_of):
    refusal = refusal_of(packed({"envelope.json": bytes(2 << 20)})[:512])
    assert isinstance(refusal, TooLarge) and "the limit is 1,048,576" in refusal.message


def test_another_key_fails_and_so_does_a_bundle_that_another_key_signed(whole, refusal_of, tmp_path):
    (other := tmp_path / "other.pem").write_text(PrivateKey().public.pem)
    with pytest.raises(Refusal, match="not among the keys given"):
        verify_bundle(whole[0], [other])
    ours = verify_bundle(whole[0], [other, whole[1]]).key_id

    (theirs := tmp_path / "theirs.tar").write_bytes(whole[0].read_bytes())
    made_elsewhere(theirs, {"outputs.json": b"{}"})
    assert refusal_of(theirs.read_bytes()).code == "unknown_key"
    with open_bundle(theirs, None) as bundle:
        relabelled = theirs.read_bytes().replace(bundle.key_id.encode(), ours.encode())
    assert refusal_of(relabelled).code == "signature_invalid"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"origin": "builtin"}, "not an adopted one"),
        ({"source_code": "def custom(inputs, params): ...\n"}, "not the one that the receipt names"),
        ({"outputs": []}, "not an adopted one"),
        ({"inputs": 3}, "not a list of node contracts"),
    ],
)
def test_nodes_must_be_the_adopted_ones_of_the_receipt_whoever_signed(whole, tmp_path, change, why):
    (path := tmp_path / "theirs.tar").write_bytes(whole[0].read_bytes())
    (node,) = json.loads(members_of(path)["nodes.json"])
    made_elsewhere(path, {"nodes.json": canonical([node | change])})
    with pytest.raises(Refusal, match=why), open_bundle(path, None):
        pass


def test_a_key_file_of_the_wrong_kind_is_named(whole, tmp_path):
    for text, why in ((PrivateKey().pem, "holds a private key"), ("words", "holds no Ed25519 key")):
        (tmp_path / "key").write_text(text)
        with pytest.raises(Refusal, match=why):
            verify_bundle(whole[0], [tmp_path / "key"])


def test_large_members_are_streamed(whole, tmp_path):
    (path := tmp_path / "large.tar").write_bytes(whole[0].read_bytes())
    made_elsewhere(path, {"outputs.json": bytes(48 << 20)})
    tracemalloc.start()
    try:
        with open_bundle(path, None) as bundle:
            assert bundle.members["outputs.json"].size == 48 << 20
        assert tracemalloc.get_traced_memory()[1] < 6 << 20
    finally:
        tracemalloc.stop()


def test_each_side_of_a_comparison_can_be_exported(client, tmp_path):
    job = client.perform("compare-runs", baseline=AB, variant=ab_variant(), inputs=samples(AB))
    for side in ("baseline", "variant"):
        path, keys = exported(client, job, tmp_path, side)
        assert verify_bundle(path, [keys]).receipt.output_sha256 == job.result[f"{side}_output_sha256"]
    with pytest.raises(Refusal, match=r"--side baseline\|variant"):
        exported(client, job, tmp_path)


def test_an_export_that_fails_leaves_the_earlier_file(client, tmp_path):
    upload = client.upload(io.BytesIO(samples(AB)["raw_csv"].encode()))
    job, service = client.run(AB, {"raw_csv": upload}), client._transport
    assert service._fleet.blobs.delete_unused(service.scope, upload["$blob"], float("inf"))
    (path := tmp_path / "run.tar").write_text("earlier")
    with pytest.raises(NotFound, match=upload["$blob"]):
        export_bundle(service, job.id, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
    with pytest.raises(Refusal, match="cannot write"):
        export_bundle(service, job.id, tmp_path / "absent" / "run.tar")


def test_gc_keeps_all_that_a_bundle_needs(tmp_path):
    with Client(home=tmp_path / "home") as client:
        service = client._transport
        adopt(service, "return {'result': inputs['text']}")
        job = client.run(recipe(step("own", "text.custom")), {"text": client.upload(io.BytesIO(TEXT))})
        unneeded = service.put_noun({"needed": False})
        service._fleet.store.database.run(update(nouns).values(used_at=0))
        age_files(tmp_path / "home/blobs", 10 * 86_400)
        assert command("gc", "--older-than=1d", home=tmp_path / "home").exit_code == 0
        with pytest.raises(NotFound):
            service.noun(unneeded)
        path, keys = exported(client, job, tmp_path)
    assert {"nodes.json", FILE} < verify_bundle(path, [keys]).members.keys()
