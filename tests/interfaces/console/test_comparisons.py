import json
import re

import pytest

from tests.interfaces.console.test_pages import text_of
from tests.support.console import SALES, report_recipe, settled
from verbfleet.interfaces.console.pages.comparison import Pair


def compared(service, variant, inputs, **more):
    request = {"baseline": report_recipe(most=200), "variant": variant, "inputs": inputs, **more}
    return settled(service, "compare-runs", request)


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (61888.89, 1856.74, "-60032.15"),
        (0.1, 0.3, "+0.2"),
        (0, 12345600, "+12345600"),
        (1e-30, 3e-30, "+2e-30"),
    ],
)
def test_a_change_has_the_digits_of_its_two_figures(before, after, change):
    assert Pair("output", "metric", before, after).change == change


def test_a_replaced_file_goes_to_the_variant_alone_and_the_page_says_so(person, service):
    inputs = {"read.raw_csv": SALES}
    job = compared(service, report_recipe(most=200), inputs, variant_inputs={"raw_csv": SALES + "east,11\n"})
    assert job.result["changed_steps"] == [{"step_id": "read", "change": "input raw_csv: another value"}]
    page = text_of(person().get(f"/jobs/{job.id}"))
    assert "the variant has another read.raw_csv" in page and re.search(r"row_count \S+ ?4 ?5 ?\+1", page)


@pytest.mark.parametrize("name", ["read.raw_csv", "sales.raw_csv"])
def test_a_renamed_input_step_gets_the_same_input(person, service, name):
    variant = json.loads(json.dumps(report_recipe(most=200)).replace('"read', '"sales'))
    job = compared(service, variant, {name: SALES})
    assert job.result["changed_steps"] == [{"step_id": "sales", "change": "renamed from read"}]
    assert "Both runs read the same inputs" in text_of(person().get(f"/jobs/{job.id}"))


def test_a_long_table_and_a_long_report_show_where_they_differ(person, service):
    data = "region,amount\n" + "".join(
        f"region number {n:03},{1000 - n}\nsmall {n:03},1\n" for n in range(150)
    )
    other = data.replace("120,880", "120,880.5").replace("small 100,1\n", "")
    job = compared(service, report_recipe(most=200), {"raw_csv": data}, variant_inputs={"raw_csv": other})
    found = {output["output"]: output for output in job.details["changed_outputs"]}
    assert found["report.report_md"]["baseline"]["too_large_to_show"]
    page = person().get(f"/jobs/{job.id}")
    assert "too_large_to_show" not in page.text
    assert re.search(r'class="good" data-line="\d+">\+ \| region number 120 \| 1 \| 880.5', page.text)
    assert "small 100" in text_of(page)
