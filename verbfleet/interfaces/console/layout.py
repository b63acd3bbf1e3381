"""Places a graph's boxes in rows, top to bottom, and routes its edges between them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean

from verbfleet.engine.compiler.graph import kahn_order

WIDTH, HEIGHT = 248, 50
GAP, ROW_GAP, MARGIN = 20, 26, 14
LANE = 4
"""The room that an edge takes in a row that it passes through."""
SWEEPS = 4

Point = tuple[float, float]
Neighbours = Mapping[Hashable, list[Hashable]]


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: dict[str, Point]
    """The top left of each box."""
    routes: list[list[Point]]
    """For each edge, where it leaves its box, enters and leaves each row between, and arrives."""


def lay_out(names: Sequence[str], edges: Sequence[tuple[str, str]]) -> Layout:
    """A draft may hold a cycle. The edge that closes it then points upwards."""
    if not names:
        return Layout(0, 0, {}, [])
    rank: dict[Hashable, int] = dict(_ranks(names, edges).items())
    above, below = defaultdict(list), defaultdict(list)
    chains: list[list[Hashable]] = []
    for number, (source, target) in enumerate(edges):
        lanes = {(number, row): row for row in range(rank[source] + 1, rank[target])}
        rank.update(lanes.items())
        chains.append([source, *lanes, target])
        for upper, lower in pairwise(chains[-1] if rank[source] < rank[target] else ()):
            above[lower].append(upper)
            below[upper].append(lower)
    rows = [[item for item in rank if rank[item] == row] for row in range(max(rank.values()) + 1)]
    centre = _centres(rows, above, below)
    top = {item: MARGIN + row * (HEIGHT + ROW_GAP) for item, row in rank.items()}

    def attachment(chain: list[Hashable], end: int, beside: int) -> float:
        """Edges share a box's side in the order of their other ends, so that they do not cross there."""
        sharing = sorted((c for c in chains if c[end] == chain[end]), key=lambda c: centre[c[beside]])
        place = next(index for index, other in enumerate(sharing) if other is chain)
        return centre[chain[end]] + (place - (len(sharing) - 1) / 2) * min(48, WIDTH / (len(sharing) + 1))

    routes: list[list[Point]] = [
        [
            (attachment(chain, 0, 1), top[chain[0]] + HEIGHT),
            *((centre[lane], top[lane] + offset) for lane in chain[1:-1] for offset in (0, HEIGHT)),
            (attachment(chain, -1, -2), top[chain[-1]]),
        ]
        for chain in chains
    ]
    return Layout(
        width=round(max(x + _width(item) / 2 for item, x in centre.items()) + MARGIN),
        height=max(top.values()) + HEIGHT + MARGIN,
        corners={name: (centre[name] - WIDTH / 2, top[name]) for name in names},
        routes=routes,
    )


def _ranks(names: Sequence[str], edges: Sequence[tuple[str, str]]) -> dict[str, int]:
    parents = {name: [source for source, target in edges if target == name] for name in names}
    rank: dict[str, int] = {}
    for name in dict.fromkeys([*kahn_order(parents), *names]):
        rank[name] = max((rank[parent] + 1 for parent in parents[name] if parent in rank), default=0)
    for name in reversed(rank):  # A side branch starts just above where it is needed.
        children = [rank[target] for source, target in edges if source == name and rank[target] > rank[name]]
        if children and len(children) >= len(parents[name]):
            rank[name] = min(children) - 1
    return rank


def _width(item: Hashable) -> int:
    return WIDTH if isinstance(item, str) else LANE


def _centres(rows: list[list[Hashable]], above: Neighbours, below: Neighbours) -> dict[Hashable, float]:
    """Sweeps down and up, moving each item towards its neighbours in the row just placed."""
    centre = {item: float(index * (WIDTH + GAP)) for row in rows for index, item in enumerate(row)}
    for sweep in range(2 * SWEEPS):
        neighbours, order = (below, rows[::-1]) if sweep % 2 else (above, rows)
        for row in order:
            wanted = {item: _pull(item, neighbours[item], centre) for item in row}
            row.sort(key=wanted.__getitem__)
            centre.update(zip(row, _spread(row, wanted), strict=True))
    left = min(x - _width(item) / 2 for item, x in centre.items())
    return {item: round(x - left + MARGIN) for item, x in centre.items()}


def _pull(item: Hashable, neighbours: list[Hashable], centre: Mapping[Hashable, float]) -> float:
    """Boxes line up with boxes where they can, which keeps a chain of steps straight."""
    boxes = [other for other in neighbours if isinstance(other, str)]
    return fmean(centre[other] for other in boxes or neighbours or [item])


def _spread(row: list[Hashable], wanted: Mapping[Hashable, float]) -> list[float]:
    """The nearest places that keep the order and overlap nowhere: crowded runs share their mean."""
    offsets = list(accumulate(((_width(a) + _width(b)) / 2 + GAP for a, b in pairwise(row)), initial=0.0))
    runs: list[list[tuple[float, int]]] = []
    for item, offset in zip(row, offsets, strict=False):
        runs.append([(wanted[item] - offset, _width(item) ** 2)])
        while len(runs) > 1 and _mean(runs[-2]) > _mean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    starts = [start for run in runs for start in [_mean(run)] * len(run)]
    return [start + offset for start, offset in zip(starts, offsets, strict=False)]


def _mean(run: list[tuple[float, int]]) -> float:
    return fmean(*zip(*run, strict=True))
