"""Refunds for a small shop. The orders are a table in this file, and the ledger is the pack's own store."""

from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field
from verbfleet import BlobRef, Flow, Pack, Refusal, Retry

pack = Pack("shop", version="1")
pack.nodes("shop_pack.nodes")
pack.recipe(Path(__file__).with_name("refunds.yaml"))

ORDERS = {"A-1001": Decimal("49.90"), "A-1002": Decimal("12.50"), "A-1003": Decimal("310.00")}


class RefundRequest(BaseModel):
    order: str = Field(description="The order's number, such as A-1001.")
    addresses: list[str] = Field(default=[], description="Who is told once the money is paid.")
    cooling_off: float = Field(
        default=2, ge=0, description="Seconds in which the job can still be cancelled."
    )


class Decision(BaseModel):
    approve: bool
    amount: Decimal | None = Field(default=None, gt=0, description="To refund only a part.")
    note: str = ""


class RefundResult(BaseModel):
    refunded: Decimal
    decided_by: str | None
    notified: int = 0
    report: BlobRef | None = Field(default=None, description="The tax in all refunds so far, by order.")


class Notice(BaseModel):
    to: str = Field(pattern="@")
    text: str


class Sent(BaseModel):
    message_id: str


@pack.verb("refund")
def refund(flow: Flow, request: RefundRequest) -> RefundResult:
    """Refund an order once a reviewer agrees.

    The reviewer may lower the amount. After a cooling-off time it is paid, and each address is told.
    """
    price = flow.step("quote", price_of, request.order)
    decision = flow.ask(
        "approve",
        Decision,
        prompt=f"Refund {price} for order {request.order}?",
        context={"order": request.order, "price": price},
        check=lambda answer: f"the order cost only {price}" if (answer.amount or 0) > price else None,
        role="review",
    )
    reviewer = flow.answered_by("approve")
    if not decision.approve:
        return RefundResult(refunded=Decimal(0), decided_by=reviewer)

    amount = decision.amount or price
    flow.sleep("cooling-off", request.cooling_off)
    ledger = flow.step("pay", pay, flow, request.order, amount, retry=Retry(tries=5), timeout=30)
    run = flow.call("report", "run-recipe", {"recipe": "refunds", "inputs": {"raw_csv": ledger}})
    text = f"We have refunded {amount} for order {request.order}."
    notices = flow.map("notify", "shop.notify", [{"to": to, "text": text} for to in request.addresses])
    for address, notice in zip(request.addresses, notices, strict=True):
        if notice.error:
            flow.warn("not_notified", f"{address}: {notice.error.message}")
    return RefundResult(
        refunded=amount,
        decided_by=reviewer,
        notified=sum(notice.succeeded for notice in notices),
        report=flow.save(flow.output(run, "report_md").encode(), "refunds.md"),
    )


@pack.verb("notify")
def notify(flow: Flow, request: Notice) -> Sent:
    """Tell one address about a refund."""
    return flow.step("send", send, flow, request, retry=3)


def price_of(order: str) -> Decimal:
    if order not in ORDERS:
        raise Refusal(f"there is no order {order!r}; there are {', '.join(ORDERS)}", code="order_not_found")
    return ORDERS[order]


def pay(flow: Flow, order: str, amount: Decimal) -> BlobRef:
    """A step may run twice if its worker dies. Under the idempotency key, it pays once even so."""
    flow.store[f"payment/{flow.idempotency_key}"] = f"{order},{amount}"
    lines = [flow.store[key] for key in flow.store if key.startswith("payment/")]
    return flow.save("\n".join(["order,amount", *sorted(lines)]).encode(), "ledger.csv", "csv")


def send(flow: Flow, notice: Notice) -> Sent:
    """A real shop would call its mail service here, with the key as the message's id."""
    flow.store[f"outbox/{flow.idempotency_key}"] = notice
    return Sent(message_id=flow.idempotency_key)
