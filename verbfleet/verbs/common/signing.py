"""Signs a run's receipt, and keeps what a bundle of it will need."""

from verbfleet.engine.compiler.plan import Plan
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Receipt
from verbfleet.workflow.context import Context


class Signer:
    """Made before the run, so that no work is spent on a receipt that cannot be signed."""

    def __init__(self, context: Context) -> None:
        from verbfleet.receipts.keyring import signing_key  # Slow: securesystemslib loads boto3 if it can.

        self._key = signing_key(context.resources.settings, context.resources.database)
        self._storage = context.storage

    def sign(self, receipt: Receipt, plan: Plan, inputs_ref: str) -> tuple[JsonObject, JsonObject]:
        """The envelope, and pins for the job's details: `gc` cannot see those inside the envelope."""
        from verbfleet.receipts.envelope import Envelope, Statement

        contracts = {step.contract.node_id: step.contract for step in plan.steps.values()}
        adopted = [contract.to_json() for contract in contracts.values() if contract.origin == "adopted"]
        pins = {"nodes_ref": self._storage.keep(adopted)} if adopted else {}
        statement = Statement.about(receipt, inputs_ref, pins.get("nodes_ref"))
        return Envelope.seal(statement, self._key).to_json(), pins
