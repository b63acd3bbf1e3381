"""The owner's steps after a review: adopting a node into a scope, and withdrawing it."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.errors import Conflict, NotFound, Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.proposal import NodeProposal
from verbfleet.store.database.adoptions import Adoptions, Change
from verbfleet.store.database.provenance import Provenance
from verbfleet.store.store import Store

Decide = Callable[[list[Change]], tuple[Contract, str]]
"""From a scope's history to the node as it should stand, and the pin of its review."""


def adopt(store: Store, scope: str, actor: str | None, review_pin: str) -> Contract:
    """Adopting the review of another version of an adopted node supersedes it."""
    reviewed_at = Provenance(store.database).produced_at(scope, review_pin, "review-node", "review_ready")
    if reviewed_at is None:
        raise NotFound(
            f"{clip(review_pin, 80)!r} is the result_pin of no finished review-node job in scope {scope!r}",
            code="review_not_found",
        )
    review = _noun(store, scope, review_pin)
    if review["decision"] != "accept":
        raise Refusal(f"that review decided {review['decision']}, not accept", code="review_not_accepting")
    node = NodeProposal.parse(_noun(store, scope, review["subject_ref"]), "the proposal").contract()

    def decide(history: list[Change]) -> tuple[Contract, str]:
        if node.node_id in builtin_catalog() and node.node_id not in _latest(history):
            raise Conflict(f"{node.node_id} has become a built-in node; propose yours under another id")
        if any(change.withdraws(node, reviewed_at) for change in history):
            raise Conflict(
                f"this source of {node.node_id} was quarantined after that review; review it again"
            )
        return node, review_pin

    return _change(store, scope, actor, decide)


def quarantine(store: Store, scope: str, actor: str | None, node_id: str) -> Contract:
    def decide(history: list[Change]) -> tuple[Contract, str]:
        adopted = _latest(history)
        if change := adopted.get(node_id):
            return replace(change.contract, quarantined=True), change.review_pin
        if node_id in builtin_catalog():
            raise Refusal(f"{node_id} is built in, and only an adopted node can be quarantined")
        meant = closest(clip(node_id, 130), adopted)
        hint = f". Did you mean {meant!r}?" if meant else ""
        raise NotFound(f"scope {scope!r} has adopted no node {clip(node_id, 130)!r}{hint}")

    return _change(store, scope, actor, decide)


def _change(store: Store, scope: str, actor: str | None, decide: Decide) -> Contract:
    """Decides again if somebody else changed the catalog meanwhile. Doing a thing twice records it once."""
    adoptions = Adoptions(store.database)
    while True:
        history = adoptions.history(scope)
        node, review_pin = decide(history)
        current = _latest(history).get(node.node_id)
        if current and current.contract == node:
            return node
        if adoptions.append(scope, len(history) + 1, node, review_pin, actor):
            return node


def _latest(history: list[Change]) -> dict[str, Change]:
    return {change.contract.node_id: change for change in history}


def _noun(store: Store, scope: str, pin: str) -> Any:
    if (body := store.nouns.get(scope, pin)) is None:
        raise NotFound(f"scope {scope!r} no longer holds {pin}; propose and review the node again")
    return json.loads(body)
