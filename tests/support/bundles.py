"""Bundles for tests: exported from real runs, then taken apart and put together again."""

import io
import json
import tarfile

from verbfleet.interfaces.client.receipts import export_bundle
from verbfleet.receipts.archive import Writer
from verbfleet.receipts.ed25519 import PrivateKey
from verbfleet.receipts.envelope import Envelope, Statement
from verbfleet.schemas.canonical import canonical, sha256
from verbfleet.schemas.contract import Contract, Port, code_digest
from verbfleet.store.database.adoptions import Adoptions


def exported(client, job, folder, side=None):
    """The bundle, and a file of the fleet's public keys."""
    assert job.succeeded, job.error
    path, keys = folder / "run.tar", folder / "fleet.pem"
    export_bundle(client._transport, job.id, path, side)
    keys.write_text("".join(key.pem for key in client._transport.public_keys()))
    return path, keys


def members_of(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def packed(members):
    file = io.BytesIO()
    writer = Writer(file)
    for name, body in members.items():
        writer.add(name, [body])
    writer.finish()
    return file.getvalue()


def made_elsewhere(path, changed=None, **receipt_fields):
    """Rewrite a bundle as another fleet, with another key, might have written it."""
    members = members_of(path) | (changed or {})
    old = Statement.read(Envelope.read(json.loads(members["envelope.json"])).payload)
    subjects = {name: sha256(members[name]) for name in old.subjects}
    digests = {"output_sha256": subjects["outputs.json"], "recipe_sha256": subjects["recipe.json"]}
    statement = Statement(old.receipt.model_copy(update=digests | receipt_fields), subjects)
    members["envelope.json"] = canonical(Envelope.seal(statement, PrivateKey()).to_json())
    path.write_bytes(packed(members))


def adopt(service, body):
    """Put `text.custom`, a node from text to `result`, in the catalog of the service's scope."""
    source = f"def custom(inputs, params):\n    {body}\n"
    contract = Contract(
        node_id="text.custom",
        summary="A node of the user's own.",
        inputs=(Port("text", "text", "Any text."),),
        outputs=(Port("result", "text", "What it makes of it."),),
        params=(),
        function_name="custom",
        code_sha256=code_digest(source),
        origin="adopted",
        source_code=source,
    )
    assert Adoptions(service._fleet.store.database).append(
        service.scope, 1, contract, f"sha256:{'0' * 64}", "reviewer"
    )
    return contract
