"""The variants that candidate values make of a baseline, and the order in which to try them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.engine.compiler.params import value_problem
from verbfleet.engine.compiler.plan import Plan
from verbfleet.errors import Refusal, TooLarge
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical
from verbfleet.schemas.contract import Param

MAX_VALUE_BYTES = 2000

Point = tuple[int, ...]
"""A variant, as the position of its value among each parameter's candidates."""


@dataclass(frozen=True)
class Axis:
    step_id: str
    param: str
    values: list[Any]
    baseline: Any

    @property
    def name(self) -> str:
        return f"{self.step_id}.{self.param}"

    def position(self, value: Any) -> int | None:
        spelled = canonical(value)
        return next((index for index, held in enumerate(self.values) if canonical(held) == spelled), None)


class Grid:
    def __init__(self, plan: Plan, candidates: Mapping[str, Sequence[Any]]) -> None:
        """Refuses an unknown `step.param`. An invalid value fails only the variants that have it."""
        self._recipe = plan.recipe
        self._axes = [_axis(plan, name, candidates[name]) for name in sorted(candidates)]
        self.size = math.prod(len(axis.values) for axis in self._axes)
        self.baseline = {axis.name: axis.baseline for axis in self._axes}
        positions = [axis.position(axis.baseline) for axis in self._axes]
        self.start: Point = tuple(position or 0 for position in positions)
        """The point that is most like the baseline."""
        self.holds_baseline = None not in positions

    def params(self, point: Sequence[int]) -> JsonObject:
        return {axis.name: axis.values[index] for axis, index in zip(self._axes, point, strict=True)}

    def changes(self, params: JsonObject) -> int:
        return sum(canonical(value) != canonical(self.baseline[name]) for name, value in params.items())

    def recipe(self, point: Point) -> JsonObject:
        recipe = self._recipe.to_json()
        steps = {step["step_id"]: step for step in recipe["steps"]}
        for axis, index in zip(self._axes, point, strict=True):
            # Only what differs is written, since an unset parameter cannot be spelled as a value.
            if canonical(axis.values[index]) != canonical(axis.baseline):
                steps[axis.step_id]["params"][axis.param] = axis.values[index]
        return recipe

    def around(self, centre: Point) -> Iterator[Point]:
        """Every point: the centre, those that differ from it in one parameter, then in two, and so on."""
        free = [index for index, axis in enumerate(self._axes) if len(axis.values) > 1]
        for count in range(len(free) + 1):
            yield from _in_turn(self._moving(centre, moved) for moved in combinations(free, count))

    def _moving(self, centre: Point, moved: Sequence[int]) -> Iterator[Point]:
        choices = [
            [other for other in range(len(axis.values)) if other != at] if index in moved else [at]
            for index, (axis, at) in enumerate(zip(self._axes, centre, strict=True))
        ]
        return product(*choices)


def _in_turn(streams: Iterable[Iterator[Point]]) -> Iterator[Point]:
    """Round-robin, so that a parameter with many candidates cannot fill a round by itself."""
    while True:
        live = []
        for stream in streams:
            if (point := next(stream, None)) is not None:
                live.append(stream)
                yield point
        if not (streams := live):
            return


def _axis(plan: Plan, name: str, values: Sequence[Any]) -> Axis:
    param = _param(plan, name)
    step_id = name.partition(".")[0]
    cast = (value if value_problem(param, value) else param.cast(value) for value in values)
    distinct = {canonical(value): value for value in cast}
    if max(map(len, distinct)) > MAX_VALUE_BYTES:
        raise TooLarge(f"candidates: a value of {name} is longer than {MAX_VALUE_BYTES:,} bytes")
    return Axis(step_id, param.name, list(distinct.values()), plan.steps[step_id].params[param.name])


def _param(plan: Plan, name: str) -> Param:
    params = {f"{s}.{param.name}": param for s, step in plan.steps.items() for param in step.contract.params}
    if name in params:
        return params[name]
    step_id = name.partition(".")[0]
    if step_id in plan.steps:
        known = f"that step has {', '.join(p.name for p in plan.steps[step_id].contract.params) or 'none'}"
    else:
        known = f"write it as step.param, where the steps are {', '.join(plan.steps)}"
    meant = closest(clip(name, 200), params)
    message = f"candidates: there is no parameter {clip(name, 130)!r}; {known}"
    raise Refusal(message + (f". Did you mean {meant!r}?" if meant else ""), code="parameter_not_found")
