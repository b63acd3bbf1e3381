"""A browser for the console, and jobs for it to show."""

import re
import shutil
from contextlib import contextmanager
from html import unescape
from html.parser import HTMLParser

from playwright.sync_api import sync_playwright

from tests.support.reference import missing

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

MARKUP = "'\"></textarea></title><marquee onstart=x()>[a](javascript:x())"
SALES = "region,amount\nnorth,30\nsouth,12\nnorth,50\nwest,4\n"
SOURCE = """def cap(inputs, params):
    # {comment}
    limit = params["limit"]
    return {{"values": [min(value, limit) for value in inputs["values"]]}}
"""


@contextmanager
def chromium():
    program = (
        shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium is not installed")
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


def node_draft(text="Lower each number to a limit."):
    """`text` stands wherever an author may write freely."""
    case = {"inputs": {"values": [1, 5, 12]}}
    return {
        "node_id": "series.cap",
        "summary": text,
        "why_needed": text,
        "inputs": [{"name": "values", "port_type": "series", "description": text}],
        "outputs": [{"name": "values", "port_type": "series", "description": text}],
        "params": [{"name": "limit", "param_type": "int", "default": 10, "description": text}],
        "function_name": "cap",
        "source_code": SOURCE.format(comment=text),
        "spdx_license": "MIT",
        "test_cases": [
            {**case, "name": text, "params": {"limit": 4}, "expected": {"values": [1, 4, 4]}},
            {**case, "name": "the default limit", "expected": {"values": [1, 5, 10]}},
        ],
    }


def settled(service, verb, request):
    job = service.wait(service.submit(verb, request).id, 120)
    assert job.settled, f"the {verb} job is still {job.state}"
    return job


def waiting_review(service, draft):
    proposal = settled(service, "propose-node", {"need": draft["why_needed"], "draft": draft})
    assert proposal.succeeded, proposal.error
    review = settled(service, "review-node", {"proposal": proposal.result_pin})
    assert review.question, review
    return review


def chain(*steps, title="Sales by region"):
    """A recipe that reads `raw_csv`, then takes these steps. Each is (id, node, wiring, params)."""
    declared = [{"step_id": "read", "node_id": "ingest.csv_rows", "description": title}]
    declared += [
        {"step_id": name, "node_id": node, "in": wiring, "params": params, "description": title}
        for name, node, wiring, params in steps
    ]
    return {"recipe_id": title, "title": title, "goal": title, "steps": declared}


def report_recipe(title="Sales by region", group="region", value="amount", most=20):
    """Ends in a report, and in the rows below 10."""
    gate = {"field": value, "threshold": 10}
    wiring = {"summary_table": "sum.summary_table", "headline_metrics": "sum.agg_stats"}
    return chain(
        ("gate", "filter.threshold_gate", {"rows": "read.rows"}, gate),
        ("sum", "agg.group_summary", {"rows": "gate.passed"}, {"group_field": group, "value_field": value}),
        ("report", "format.markdown_report", wiring, {"title": title, "max_rows": most}),
        title=title,
    )


class Tags(HTMLParser):
    """A page as a browser would split it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text = "".join((self.text, data))

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def require_inert(self):
        """Nothing in `MARKUP` became an element or an attribute, and nothing is inline."""
        for tag, attributes in self.tags:
            assert tag != "marquee" and not (tag == "script" and "src" not in attributes)
            assert not any(name == "style" or name.startswith("on") for name in attributes), (tag, attributes)
            assert "javascript:" not in (attributes.get("href") or "")


def form_fields(html):
    """What a browser would post for the page as it stands."""
    fields, select = {}, None
    for tag, found in Tags(html).tags:
        if tag == "select":
            select = found["name"]
        elif tag == "option" and "selected" in found:
            fields.setdefault(select, []).append(found["value"])
        elif tag == "input" and "name" in found and ("value" in found or "checked" in found):
            fields.setdefault(found["name"], []).append(found.get("value", "on"))
    areas = re.findall(r'<textarea[^>]* name="([^"]+)"[^>]*>\n(.*?)</textarea>', html, re.DOTALL)
    return fields | {name: unescape(text) for name, text in areas}
