"""The pack that the workflow storm runs. Each effect is a line in a file, so every repeat leaves a trace."""

import os
import signal
import time
import uuid
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from verbfleet import Flow, Pack, Retry

pack = Pack("storm", version="1")


class Order(BaseModel):
    folder: Path
    number: int
    rounds: int = 0
    children: int = 0
    dies_at: str = ""
    """The point at which the job kills its own process, the first time that it gets there."""


class Total(BaseModel):
    total: int
    runs: list[str]
    """Of each effect: the run whose result the journal kept."""


def passes(order: Order, point: str) -> None:
    if order.dies_at == point:
        with suppress(FileExistsError):
            (order.folder / f"died-{order.number}").touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)


def effect(flow: Flow, order: Order, name: str) -> str:
    passes(order, f"before {name}")
    run = uuid.uuid4().hex
    with (order.folder / "effects").open("a") as effects:
        effects.write(f"{flow.job_id} {name} {flow.idempotency_key} {run} {time.time()}\n")
    passes(order, f"in {name}")
    time.sleep(0.02)
    return run


def flaky(flow: Flow, order: Order) -> int:
    if flow.store.setdefault(flow.idempotency_key, token := uuid.uuid4().hex) == token:
        raise ConnectionError("the first try fails")
    return order.number


@pack.verb("order")
def order(flow: Flow, request: Order) -> Total:
    """Effects around a question, a timer, a failing step and children."""
    runs, total = [], 0

    def act(name: str) -> None:
        runs.append(flow.step(name, effect, flow, request, name))
        passes(request, f"after {name}")

    for number in range(request.rounds):
        act(f"round{number}")
    total += flow.ask("count", int, prompt=f"Triple {request.number}.")
    act("answered")
    flow.sleep("pause", 1.5 if request.number % 2 else 0.05)
    total += flow.step("flaky", flaky, flow, request, retry=Retry(delay=0.1))
    parts = [Order(folder=request.folder, number=number) for number in range(request.children)]
    for child in flow.map("parts", "storm.part", parts, limit=2):
        total += Total.model_validate(child.result).total
    act("last")
    return Total(total=total, runs=runs)


@pack.verb("part")
def part(flow: Flow, request: Order) -> Total:
    """The first part asks, and is answered through its parent."""
    run = flow.step("part", effect, flow, request, "part")
    return Total(total=request.number or flow.ask("count", int, prompt="Triple 100."), runs=[run])
