"""What has become of a scope's reviews: which nodes await an owner, and which await their authors."""

import json
from dataclasses import dataclass, replace
from typing import Literal

from verbfleet.schemas.contract import Contract
from verbfleet.schemas.proposal import NodeProposal
from verbfleet.store.database.adoptions import Adoptions, Change
from verbfleet.store.database.provenance import Provenance, Review
from verbfleet.store.store import Store

Status = Literal["adopted", "quarantined", "new", "restores", "replaces", "rolls_back"]
"""The first two say what a version is. The others say what adopting it would do."""


@dataclass(frozen=True)
class Standing:
    status: Status
    live: Change | None
    """The catalog's version of the node."""

    @property
    def is_adoptable(self) -> bool:
        return self.status not in ("adopted", "quarantined")


class Reviews:
    def __init__(self, store: Store, scope: str) -> None:
        self._store = store
        self._scope = scope
        self._provenance = Provenance(store.database)
        self._history = Adoptions(store.database).history(scope)

    def standing(self, node: Contract, review_pin: str | None) -> Standing:
        """Of a version of a node, as of its review. With none, it is taken to be reviewed from now on."""
        reviewed_at = self._reviewed_at(review_pin) if review_pin else float("inf")
        history = [change for change in self._history if change.contract.node_id == node.node_id]
        if not history:
            return Standing("new", None)
        live = history[-1]
        if live.contract == node:
            return Standing("adopted", live)
        if any(change.withdraws(node, reviewed_at) for change in history):
            return Standing("quarantined", live)
        if replace(live.contract, quarantined=False) == node:
            return Standing("restores", live)
        was_live_before = any(
            change.review_pin == review_pin and change.created_at >= reviewed_at for change in history
        )
        is_older = was_live_before or reviewed_at < self._reviewed_at(live.review_pin)
        return Standing("rolls_back" if is_older else "replaces", live)

    def open(self) -> list[Review]:
        """Newest first: those that accepted a node which is not adopted yet, and those that ask to revise.

        A later review of the same proposal closes either, and one of any version closes a wish to revise.
        """
        found, proposals, nodes = [], set(), set()
        taken_at = {change.review_pin: change.created_at for change in self._history}
        for review in self._provenance.reviews(self._scope):
            if review.decision == "revise":
                is_open = review.node_id not in nodes
            else:
                is_open = review.decision == "accept" and taken_at.get(review.pin, 0) < review.finished_at
            if is_open and review.proposal_pin not in proposals and self._is_ahead(review):
                found.append(review)
            proposals.add(review.proposal_pin)
            nodes.add(review.node_id)
        return found

    def _is_ahead(self, review: Review) -> bool:
        if (body := self._store.nouns.get(self._scope, review.proposal_pin)) is None:
            return False
        node = NodeProposal.model_validate(json.loads(body)).contract()
        return self.standing(node, review.pin).status in ("new", "restores", "replaces")

    def _reviewed_at(self, pin: str) -> float:
        return self._provenance.produced_at(self._scope, pin, "review-node", "review_ready") or 0
