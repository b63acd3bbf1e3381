import base64
import json
import re
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, x25519
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey
from sqlalchemy import update

from tests.support.bundles import adopt, exported, members_of
from tests.support.recipes import AB, bundled, recipe, samples, step
from tests.support.reference import ROOT, missing
from verbfleet import Client
from verbfleet.errors import Conflict, Misconfigured, NotFound, Refusal
from verbfleet.interfaces.client.receipts import verify_bundle
from verbfleet.receipts.ed25519 import PrivateKey
from verbfleet.receipts.keyring import recorded_keys, rotate, signing_key
from verbfleet.sandbox import confine
from verbfleet.schemas.canonical import digest, sha256
from verbfleet.settings import Settings
from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.receipts import receipts


@pytest.fixture
def database(tmp_path):
    with closing(Database(Settings(home=tmp_path))) as opened:
        yield opened


def pem_of(key, encryption=None):
    encryption = encryption or serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def test_securesystemslib_alone_verifies_an_exported_envelope(client, tmp_path):
    job = client.run(AB)
    path, keys = exported(client, job, tmp_path)
    members = members_of(path)
    key = SSlibKey.from_crypto(serialization.load_pem_public_key(keys.read_bytes()))
    envelope = Envelope.from_dict(json.loads(members["envelope.json"]))

    assert envelope.verify([key], threshold=1) == {key.keyid: key}
    statement = json.loads(envelope.payload)
    assert envelope.payload_type == "application/vnd.in-toto+json"
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert digest(statement["predicate"]) == job.result["receipt_sha256"]
    assert statement["subject"] == [
        {"name": name, "digest": {"sha256": sha256(members[name])}}
        for name in ("outputs.json", "recipe.json", "inputs.json")
    ]

    other = SSlibKey.from_crypto(ed25519.Ed25519PrivateKey.generate().public_key(), keyid=key.keyid)
    with pytest.raises(VerificationError):
        envelope.verify([other], threshold=1)
    envelope.payload = envelope.payload.replace(b'"full"', b'"fuln"')
    with pytest.raises(VerificationError):
        envelope.verify([key], threshold=1)


def test_the_docs_example_checks_a_bundle_without_verbfleet(client, tmp_path):
    job = client.run(AB)
    exported(client, job, tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/receipts.md").read_text(), re.DOTALL)
    script = f"import sys; sys.modules['verbfleet'] = None\n{example}"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == job.receipt.output_sha256


def test_the_client_exports_a_bundle_that_verifies_and_no_file_for_a_job_with_no_receipt(client, tmp_path):
    job = client.run(AB)
    _, keys = exported(client, job, tmp_path)
    client.export_receipt(job.id, str(tmp_path / "mine.tar"))
    assert verify_bundle(tmp_path / "mine.tar", [keys]).receipt == job.receipt
    with pytest.raises(Conflict, match="has no receipt"):
        client.export_receipt(client.run(AB, {}), tmp_path / "none.tar")
    assert not (tmp_path / "none.tar").exists()


def test_equal_runs_have_equal_envelopes_so_no_clock_or_job_is_in_them(client):
    first, second = (client._transport.receipt(client.run(AB, use_cache=False).id) for _ in range(2))
    assert first.job_id != second.job_id
    assert first.envelope == second.envelope and first.signature == "valid"


def test_receipts_are_found_by_each_digest_newest_first_and_only_in_their_scope(client):
    first, second = client.run(AB), client.run(bundled(AB, score_arm_b={"bias": -3}), samples(AB))
    service, receipt = client._transport, first.receipt

    def found(sha, **options):
        return [signed.job_id for signed in service.receipts(sha, **options)]

    assert found(receipt.input_sha256, by="input") == found(receipt.input_sha256) == [second.id, first.id]
    assert found(receipt.input_sha256, limit=1) == [second.id]
    assert found(first.result["recipe_ref"], by="recipe") == [first.id]
    assert found(receipt.output_sha256.upper(), by="output") == [first.id]
    assert found(receipt.plan_sha256) == found(first.result["receipt_sha256"]) == [first.id]
    assert found(receipt.output_sha256, by="input") == []
    with pytest.raises(Refusal, match="64 hexadecimal digits"):
        found(receipt.output_sha256[:12])

    client.enter_fresh_scope()
    assert client._transport.receipts(receipt.input_sha256) == []
    with pytest.raises(NotFound):
        client._transport.receipt(first.id)


def test_a_job_with_no_receipt_says_why(client):
    with pytest.raises(Conflict, match=r"has no receipt: .*raw_csv"):
        client._transport.receipt(client.run(AB, {}).id)


def test_a_stored_receipt_that_was_edited_no_longer_counts_as_signed(client):
    job, service = client.run(AB), client._transport
    signed = service.receipt(job.id)
    (signature,) = signed.envelope["signatures"]

    def state_with(**columns):
        texts = {name: value and json.dumps(value) for name, value in columns.items()}
        service._fleet.store.database.run(update(receipts).where(receipts.c.job_id == job.id).values(**texts))
        return service.receipt(job.id).signature

    def envelope(**changes):
        return {**signed.envelope, "signatures": [signature | changes]}

    assert state_with(envelope=envelope(sig=base64.b64encode(bytes(64)).decode())) == "invalid"
    assert state_with(envelope=envelope(keyid="0" * 64)) == "unknown_key"
    assert state_with(envelope=None) == "unsigned"
    assert state_with(envelope=envelope()) == "valid"
    assert state_with(receipt=signed.receipt.to_json() | {"proof": "skipped"}) == "invalid"


def test_those_who_race_for_the_first_key_get_the_same_one_and_nobody_else_can_read_it(tmp_path, database):
    settings, start = Settings(home=tmp_path / "new"), Barrier(8)
    recorded_keys(database)

    def race(_):
        start.wait()
        return signing_key(settings, database).public

    with ThreadPoolExecutor(8) as pool:
        (winner,) = set(pool.map(race, range(8)))
    (path,) = settings.home.iterdir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert serialization.load_pem_private_key(
        path.read_bytes(), None
    ).public_key().public_bytes_raw() == bytes.fromhex(winner.verifier.keyval["public"])
    assert [key.pem for key in recorded_keys(database)] == [winner.pem]


def test_after_a_rotation_a_running_fleet_signs_anew_and_old_receipts_still_verify(tmp_path, database):
    with Client(home=tmp_path) as client:
        old = client.run(AB)
        new_key = rotate(Settings(home=tmp_path), database)
        new = client.run(AB)
        before, after = (client._transport.receipt(job.id) for job in (old, new))
        assert (before.signature, after.signature) == ("valid", "valid")
        assert [key.key_id for key in client._transport.public_keys()] == [new_key.key_id, before.key_id]
        assert after.key_id == new_key.key_id
        path, keys = exported(client, old, tmp_path)
    assert verify_bundle(path, [keys]).key_id == before.key_id


def test_a_key_from_openssl_is_used_and_replacing_it_is_a_rotation(tmp_path, database):
    openssl = shutil.which("openssl") or missing("openssl is not installed")
    settings, publics = Settings(home=tmp_path, signing_key=tmp_path / "mounted.key"), []
    for _ in range(2):
        subprocess.run([openssl, "genpkey", "-algorithm", "ed25519", "-out", tmp_path / "draft"], check=True)
        (tmp_path / "draft").replace(settings.signing_key)
        publics.append(
            subprocess.check_output([openssl, "pkey", "-pubout", "-in", settings.signing_key], text=True)
        )
        assert signing_key(settings, database).public.pem == publics[-1]
    assert [key.pem for key in recorded_keys(database)] == publics[::-1]
    with pytest.raises(Refusal, match=r"to rotate it, replace .*mounted\.key"):
        rotate(settings, database)
    assert not list(tmp_path.glob("*.pem"))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe",
        pem_of(ec.generate_private_key(ec.SECP256R1())),
        pem_of(x25519.X25519PrivateKey.generate()),
        pem_of(ed25519.Ed25519PrivateKey.generate(), serialization.BestAvailableEncryption(b"word")),
        PrivateKey().public.pem.encode(),
    ],
    ids=["empty", "binary", "ecdsa", "x25519", "encrypted", "public"],
)
def test_a_file_that_is_not_a_signing_key_is_refused_and_left_alone(tmp_path, database, content):
    (path := tmp_path / "signing-key.pem").write_bytes(content)
    with pytest.raises(Misconfigured, match="not an unencrypted Ed25519 key"):
        signing_key(Settings(home=tmp_path), database)
    assert path.read_bytes() == content


def test_a_named_key_that_is_missing_is_not_made(tmp_path, database):
    with pytest.raises(Misconfigured, match=r"absent\.pem: No such file.*VERBFLEET_SIGNING_KEY"):
        signing_key(Settings(home=tmp_path, signing_key=tmp_path / "absent.pem"), database)


def test_a_node_cannot_read_the_signing_key(client):
    assert client.run(AB).succeeded
    key_file = client._settings.home / "signing-key.pem"
    adopt(client._transport, "return {'result': open(inputs['text']).read()}")
    job = client.run(recipe(step("own", "text.custom")), {"text": str(key_file.resolve())})
    assert key_file.exists() and job.outcome == "blocked" and "PermissionError" in job.error.message


def test_a_key_that_the_sandbox_could_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(confine, "PACKAGE", readable := tmp_path / "package")
    database = Database(Settings(home=tmp_path))
    with pytest.raises(Misconfigured, match="code in the sandbox can read"):
        signing_key(Settings(home=readable / "home"), database)
    assert not readable.exists()
    signing_key(Settings(home=tmp_path), database)
    readable.mkdir()
    (tmp_path / "link.pem").symlink_to((tmp_path / "signing-key.pem").rename(readable / "key.pem"))
    with pytest.raises(Misconfigured, match="code in the sandbox can read"):
        signing_key(Settings(signing_key=tmp_path / "link.pem"), database)
