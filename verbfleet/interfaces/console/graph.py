"""A recipe as a drawing: a card per step and a curve per edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from verbfleet.interfaces.console.layout import HEIGHT, WIDTH, Point, lay_out
from verbfleet.schemas.base import clip
from verbfleet.schemas.recipe import Edge

TITLE_CHARACTERS, DETAIL_CHARACTERS = 29, 37
"""How many fit on a card's two lines. SVG cannot shorten text by itself."""


@dataclass(frozen=True)
class Card:
    step_id: str
    node_id: str
    tone: str = ""
    """A class that colours it. `badge` says the same in words."""
    badge: str = ""
    detail: str = ""
    href: str = ""

    @property
    def title(self) -> str:
        return clip(self.step_id, TITLE_CHARACTERS - len(self.badge))

    @property
    def subtitle(self) -> str:
        return clip(self.node_id, max(DETAIL_CHARACTERS - len(self.detail) - 1, 4))

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.step_id, self.node_id, self.badge, self.detail)))


class Graph:
    card_width, card_height = WIDTH, HEIGHT

    def __init__(self, cards: Sequence[Card], edges: Sequence[Edge], selected: str | None = None) -> None:
        by_id = {card.step_id: card for card in cards}
        drawn = [edge for edge in edges if edge.src_step in by_id and edge.dst_step in by_id]
        layout = lay_out(list(by_id), [(edge.src_step, edge.dst_step) for edge in drawn])
        self.width, self.height, self.selected = layout.width, layout.height, selected
        self.cards = sorted(
            ((card, layout.corners[step_id]) for step_id, card in by_id.items()), key=lambda c: c[1][::-1]
        )
        self.edges = [(edge, _path(route)) for edge, route in zip(drawn, layout.routes, strict=True)]


def _path(route: list[Point]) -> str:
    curves = (
        f"C{x0:g} {(y0 + y1) / 2:g} {x1:g} {y0 + (y1 - y0) / 4:g} {x1:g} {y1:g}"
        for (x0, y0), (x1, y1) in pairwise(route)
    )
    return f"M{route[0][0]:g} {route[0][1]:g}{''.join(curves)}"
