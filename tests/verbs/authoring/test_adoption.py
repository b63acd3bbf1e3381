import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.databases import KINDS, new_database
from tests.support.growth import SLUG_SOURCE, TITLES, Team, slug_node, slug_recipe
from verbfleet.engine.compiler.catalog import Catalog, builtin_catalog
from verbfleet.errors import Conflict, NotFound, Refusal
from verbfleet.jobs import adoption
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.store.database.adoptions import Adoptions
from verbfleet.workflow import resources

SECOND_VERSION = slug_node(
    source_code=SLUG_SOURCE.replace("join(words)", "join(w for w in words if w != 'world')")
)


def run(team):
    return team.send("run-recipe", recipe=slug_recipe(), inputs={"raw_csv": TITLES})


def slugs(job):
    return [row["slug"] for row in job.outputs["slug"]["rows"]]


def test_an_adopted_node_runs_in_its_scope_only_and_in_the_emitted_module(team, tmp_path):
    review = team.review(slug_node(), decision="accept")
    assert run(team).error.code == "node_not_found"
    node = team.owner.adopt(review.result_pin)
    job = run(team)
    assert (slugs(job), job.receipt.nodes["text.slugify"]) == (["hello-world", "a-b"], node.code_sha256)
    assert run(Team(team.fleet, "elsewhere")).error.code == "node_not_found"

    module = team.send("compile-recipe", recipe=slug_recipe()).result["emitted_python_ref"]
    (tmp_path / "module.py").write_bytes(b"".join(team.owner.blob(module)))
    (tmp_path / "posts.csv").write_text(TITLES)
    printed = subprocess.check_output([sys.executable, "module.py", "-i", "raw_csv=posts.csv"], cwd=tmp_path)
    assert json.loads(printed) == job.outputs


def test_only_a_finished_accepting_review_in_this_scope_allows_adoption(team):
    revised = team.review(slug_node(), decision="revise")
    with pytest.raises(Refusal, match="decided revise"):
        team.owner.adopt(revised.result_pin)
    forged = team.owner.put_noun({**revised.result, "decision": "accept"})
    for pin in (forged, revised.result["subject_ref"], "nonsense\0"):
        with pytest.raises(NotFound, match="no finished review-node job"):
            team.owner.adopt(pin)
    with pytest.raises(NotFound):
        team.fleet.service("elsewhere").adopt(team.review(slug_node(), decision="accept").result_pin)


def test_a_new_version_supersedes_and_the_old_review_rolls_it_back(team):
    first = team.adopt(slug_node())
    assert slugs(run(team)) == ["hello-world", "a-b"]
    assert [warning.code for warning in team.propose(SECOND_VERSION).warnings] == ["supersedes"]
    assert team.review(SECOND_VERSION).question.context["supersedes"]["source_code"] == SLUG_SOURCE
    team.adopt(SECOND_VERSION)
    assert slugs(run(team)) == ["hello", "a-b"]
    team.owner.adopt(first.result_pin)
    again = run(team)
    assert (slugs(again), "slug" in again.receipt.memo_hits) == (["hello-world", "a-b"], True)


def test_a_job_keeps_the_version_that_it_compiled_with(team, monkeypatch):
    team.adopt(slug_node())
    newer = team.review(SECOND_VERSION, decision="accept").result_pin
    sandbox = team.fleet.resources.sandbox
    start = sandbox.fresh_child
    monkeypatch.setattr(
        sandbox, "fresh_child", lambda *args, **options: team.owner.adopt(newer) and start(*args, **options)
    )
    assert slugs(run(team)) == ["hello-world", "a-b"]
    assert slugs(run(team)) == ["hello", "a-b"]


def batch_disturbed_by(change, team, monkeypatch):
    """Three cases, with the change made while the first runs."""
    sandbox = team.fleet.resources.sandbox
    start = sandbox.fresh_child
    monkeypatch.setattr(sandbox, "fresh_child", lambda *args, **options: change() and start(*args, **options))
    batch = team.send("run-batch", recipe=slug_recipe(), cases=[{"raw_csv": TITLES}] * 3, use_cache=False)
    return [team.owner.job(case["job_id"]) for case in batch.result["cases"]]


def test_every_case_of_a_batch_keeps_the_version_that_the_batch_compiled_with(team, monkeypatch):
    team.adopt(slug_node())
    newer = team.review(SECOND_VERSION, decision="accept").result_pin
    cases = batch_disturbed_by(lambda: team.owner.adopt(newer), team, monkeypatch)
    assert [slugs(case) for case in cases] == [["hello-world", "a-b"]] * 3
    assert slugs(run(team)) == ["hello", "a-b"]


def test_quarantine_stops_the_rest_of_a_batch(team, monkeypatch):
    team.adopt(slug_node())
    cases = batch_disturbed_by(lambda: team.owner.quarantine("text.slugify"), team, monkeypatch)
    assert sorted(case.error.code if case.error else "" for case in cases) == [
        "",
        *["node_governance_failed"] * 2,
    ]


def test_a_later_built_in_node_displaces_no_adopted_one_and_keeps_its_id_elsewhere(team, monkeypatch):
    team.adopt(slug_node())
    late = Team(team.fleet, team.scope + "-late")
    review = late.review(slug_node(), decision="accept")
    released = Catalog(
        [*builtin_catalog().values(), replace(builtin_catalog()["shape.sort"], node_id="text.slugify")]
    )
    for module in (resources, adoption):
        monkeypatch.setattr(module, "builtin_catalog", lambda: released)
    with Fleet(team.fleet.settings) as upgraded:
        assert upgraded.resources.catalog(team.scope)["text.slugify"].source_code == SLUG_SOURCE
    with pytest.raises(Conflict, match="has become a built-in node"):
        late.owner.adopt(review.result_pin)


def test_quarantine_stops_even_a_cached_run_until_a_new_review(team):
    review = team.adopt(slug_node())
    assert run(team).succeeded and "slug" in run(team).receipt.memo_hits
    assert team.owner.quarantine("text.slugify").quarantined
    assert run(team).error.code == "node_governance_failed"
    assert team.send("compile-recipe", recipe=slug_recipe()).error.code == "node_governance_failed"
    assert "slugify" not in str(team.send("compose-recipe", goal="Make slugs.").question.context)
    with pytest.raises(Conflict, match="quarantined after that review"):
        team.owner.adopt(review.result_pin)
    team.adopt(slug_node())
    assert run(team).succeeded
    with pytest.raises(NotFound, match=r"Did you mean 'text\.slugify'"):
        team.owner.quarantine("slugify")
    with pytest.raises(Refusal, match="built in"):
        team.owner.quarantine("shape.sort")


@pytest.mark.parametrize("kind", KINDS)
def test_adoptions_at_once_are_each_recorded_once(kind, tmp_path):
    with Fleet(Settings(home=tmp_path, database_url=new_database(kind, tmp_path))) as fleet:
        team = Team(fleet)
        pins = [
            team.review(slug_node(node_id=f"text.slug{n}"), decision="accept").result_pin for n in range(2)
        ]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(team.owner.adopt, pins * 4))
        assert [change.seq for change in Adoptions(fleet.store.database).history("default")] == [1, 2]
        assert {"text.slug0", "text.slug1"} <= {node.node_id for node in team.owner.nodes()}
