"""A browser for the console, and jobs for it to show."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.reference import missing

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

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


def settled(desk, verb, request):
    job = desk.wait(desk.submit(verb, request).id, 120)
    assert job.settled, f"the {verb} job is still {job.state}"
    return job


def waiting_review(desk, draft):
    proposal = settled(desk, "propose-node", {"need": draft["why_needed"], "draft": draft})
    assert proposal.succeeded, proposal.error
    review = settled(desk, "review-node", {"proposal": proposal.result_pin})
    assert review.question, review
    return review
