"""The pack that the benchmark of workflows runs."""

from pydantic import BaseModel

from verbfleet import Flow, Pack

pack = Pack("bench", version="1")


class Count(BaseModel):
    count: int


def add_one(number: int) -> int:
    return number + 1


@pack.verb("count")
def count(flow: Flow, request: Count) -> Count:
    total = 0
    for _ in range(request.count):
        total = flow.step("add", add_one, total)
    return Count(count=total)


@pack.verb("wait")
def wait(flow: Flow, request: Count) -> None:
    if request.count % 2:
        flow.sleep("a day", 86_400)
    else:
        flow.ask("go on", bool, prompt="Go on?")
