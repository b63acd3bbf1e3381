"""Proposed nodes for tests, and callers with names."""

import copy
from textwrap import dedent

from tests.support.recipes import assert_fits_template, recipe, step

TEMPLATES = {
    "compose-recipe": "recipe-candidate",
    "propose-node": "node-proposal",
    "review-node": "review-notes",
}

SLUG_SOURCE = """\
import re


def slugify(inputs, params):
    rows = []
    for row in inputs["rows"]:
        words = re.findall(r"[a-z0-9]+", row[params["field"]].lower())
        rows.append({**row, "slug": params["separator"].join(words)})
    return {"rows": rows}
"""
TITLES = "title,views\nHello World,3\nA  B,4\n"


def slug_case(name, title, slug, **params):
    return {
        "name": name,
        "inputs": {"rows": [{"title": title}]},
        "params": {"field": "title", **params},
        "expected": {"rows": [{"title": title, "slug": slug}]},
    }


_SLUG = {
    "node_id": "text.slugify",
    "summary": "Add a column with a text's slug.",
    "inputs": [{"name": "rows", "port_type": "records", "required": True, "description": "The rows."}],
    "outputs": [{"name": "rows", "port_type": "records", "description": "The rows, with a slug."}],
    "params": [
        {"name": "field", "param_type": "str", "required": True},
        {"name": "separator", "param_type": "str", "required": False, "default": "-"},
    ],
    "function_name": "slugify",
    "source_code": SLUG_SOURCE,
    "spdx_license": "MIT",
    "test_cases": [
        slug_case("words", "Big Cat!", "big-cat"),
        slug_case("separator", "a b", "a_b", separator="_"),
    ],
    "why_needed": "No node makes slugs.",
}


def slug_node(**changes):
    return copy.deepcopy(_SLUG) | changes


def json_node(body, *cases, node_id="test.node", header=""):
    """A node from `value` to `value` whose function has this body. Each case is an input and an output."""
    port = {"name": "value", "port_type": "json", "description": "Any."}
    lines = "".join(f"    {line}\n" for line in dedent(body).strip().splitlines())
    return slug_node(
        node_id=node_id,
        inputs=[port],
        outputs=[port],
        params=[],
        function_name="node",
        source_code=f"{header}\ndef node(inputs, params):\n    value = inputs['value']\n{lines}",
        test_cases=[
            {"name": f"case {number}", "inputs": {"value": given}}
            | ({} if wanted is None else {"expected": {"value": wanted}})
            for number, (given, wanted) in enumerate(cases, 1)
        ],
    )


def slug_recipe(field="title"):
    return recipe(
        step("posts", "ingest.csv_rows"), step("slug", "text.slugify", {"rows": "posts.rows"}, field=field)
    )


class Team:
    """Callers in one scope. Every product that they get is held to the pack's template."""

    def __init__(self, fleet, scope="default"):
        self.fleet, self.scope = fleet, scope
        self.owner = self.service("owner")

    def service(self, actor):
        return self.fleet.service(self.scope, actor)

    def send(self, verb, actor="author", **request):
        return self.settled(self.service(actor).submit(verb, request))

    def answer(self, job, value, actor="author"):
        return self.settled(self.service(actor).answer(job.id, value))

    def settled(self, job):
        job = self.owner.wait(job.id, 120)
        assert job.settled and job.state != "failed", job.error
        if job.result is not None and job.verb in TEMPLATES:
            assert_fits_template(job.result, TEMPLATES[job.verb])
        return job

    def propose(self, draft, actor="author", **more):
        return self.send("propose-node", actor, need="Make slugs.", draft=draft, **more)

    def review(self, draft, **more):
        proposal = self.propose(draft)
        assert proposal.outcome == "proposal_ready", proposal.error or proposal.question.diagnostics
        return self.send("review-node", "reviewer", proposal=proposal.result_pin, **more)

    def adopt(self, draft):
        review = self.review(draft, decision="accept")
        assert review.result["decision"] == "accept", review.result["findings"]
        self.owner.adopt(review.result_pin)
        return review
