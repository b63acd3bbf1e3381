"""The graph's layout, the plot and rendered Markdown."""

import random
from itertools import combinations

import pytest

from tests.support.console import Tags
from verbfleet.interfaces.console.layout import HEIGHT, WIDTH, lay_out
from verbfleet.interfaces.console.markdown import render_markdown
from verbfleet.interfaces.console.plot import plot_ranking


@pytest.mark.parametrize("seed", range(25))
def test_boxes_never_overlap_and_edges_run_down_between_them(seed):
    rng = random.Random(seed)
    names = [f"s{number}" for number in range(rng.choice([2, 6, 20, 64]))]
    edges = [
        tuple(sorted(rng.sample(names, 2), key=names.index)) for _ in range(rng.randrange(2 * len(names)))
    ]
    layout = lay_out(rng.sample(names, len(names)), edges)
    corners = layout.corners
    assert all(
        0 <= x <= layout.width - WIDTH and 0 <= y <= layout.height - HEIGHT for x, y in corners.values()
    )
    assert all(abs(a[0] - b[0]) > WIDTH or a[1] != b[1] for a, b in combinations(corners.values(), 2))
    for (source, target), route in zip(edges, layout.routes, strict=True):
        assert route[0][1] == corners[source][1] + HEIGHT < route[-1][1] == corners[target][1]
        for x, y in route[1:-1]:
            assert not any(left <= x <= left + WIDTH and top == y for left, top in corners.values())


def test_a_chain_is_straight_and_a_cycle_can_be_drawn():
    assert len({x for x, _ in lay_out("abcd", [("a", "b"), ("b", "c"), ("c", "d")]).corners.values()}) == 1
    assert len(lay_out("ab", [("a", "b"), ("b", "a"), ("a", "a")]).routes) == 3


@pytest.mark.parametrize(
    "scores", [[0.0], [5, 5], [0.3, 0.1, -7], [1e308, -1e308], [3e-12, 1e-12], [5e-324, 0]]
)
def test_any_scores_fit_the_plot_best_on_top(scores):
    plot = plot_ranking([{"score": score, "baseline": False} for score in [*scores, None]])
    heights = [y for _, y, _ in plot.points]
    assert (
        len(heights) == len(scores) and heights == sorted(heights) and 0 <= heights[0] <= heights[-1] <= 100
    )
    assert 2 <= len(plot.ticks) <= 7


def test_a_report_keeps_its_structure_and_loses_everything_active():
    page = Tags(
        render_markdown(
            "# Title\n\n<marquee onstart=x()>raw</marquee>\n\n| a |\n|--:|\n| 1 |\n\n"
            "[safe](https://localhost/) [script](JavaScript:x()) [data](data:image/png;base64,AA) "
            "[here](/console/sign-out) <vbscript:x> ![image](file:///picture.png)"
        )
    )
    page.require_inert()
    assert [link["href"] for link in page.named("a")] == ["https://localhost/"]
    assert not page.named("img") and page.named("h3") and page.named("td") == [{"class": "align-right"}]
    assert "<marquee onstart=x()>raw</marquee>" in page.text
