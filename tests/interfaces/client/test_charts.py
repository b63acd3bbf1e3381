"""The guide's example, saved as pictures."""

import copy
import json
from xml.etree import ElementTree

import pytest

from tests.docs.test_manual import blocks
from tests.support.reference import ROOT
from verbfleet.interfaces.client.charts import chart_in, draw, is_chart, without_chart
from verbfleet.schemas.documents import parse_document

AWKWARD = "a\"'\\ <b>&.[0]"


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.fixture(scope="module")
def saved(standing_client, tmp_path_factory):
    recipe = parse_document(blocks("docs/guides/charts.md", "yaml")[0].encode(), "rain.yaml", 1 << 20)
    job = standing_client.run(recipe, {"weather": ROOT / "examples/rainfall/seattle-weather.csv"})
    assert job.succeeded, job.error
    standing_client.save_outputs(job, folder := tmp_path_factory.mktemp("saved"))
    return folder


def test_a_chart_is_saved_as_pictures_and_its_report_shows_one(saved):
    assert {"Rain in Seattle", "2012", "1,200 mm"} <= set(texts((saved / "chart.chart.svg").read_bytes()))
    assert (saved / "chart.chart.png").read_bytes().startswith(b"\x89PNG")
    assert (saved / "report.report_md.md").read_text() == blocks("docs/guides/charts.md", "markdown")[0]
    assert (saved / "report.report_md.svg").read_bytes() == (saved / "chart.chart.svg").read_bytes()
    kept = json.loads((saved / "outputs.json").read_text())
    assert chart_in(kept["report"]["report_md"]) == kept["chart"]["chart"]
    assert without_chart(kept["chart"]["chart"]) == "Rain in Seattle: a bar chart of rain by year"


def test_users_text_stays_text_in_a_picture(saved):
    chart = json.loads((saved / "chart.chart.json").read_text())
    chart["title"]["text"] = chart["encoding"]["x"]["title"] = chart["data"]["values"][0]["x"] = AWKWARD
    assert texts(draw(chart, "svg")).count(AWKWARD) == 3


def test_only_what_format_chart_writes_is_drawn(saved):
    chart = json.loads((saved / "chart.chart.json").read_text())
    for key, value in [
        ("data", {"url": "rows.csv"}),
        ("mark", {"type": "image"}),
        ("encoding", {"href": {"field": "x"}}),
        ("transform", []),
        ("width", 10**9),
    ]:
        assert is_chart(chart) and not is_chart(copy.deepcopy(chart) | {key: value})
