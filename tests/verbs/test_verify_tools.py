import re

import pytest

from tests.support.copies import Installation
from tests.support.recipes import AB, assert_fits_template
from verbfleet.engine.compiler.catalog import builtin_catalog


@pytest.fixture
def copy(tmp_path):
    return Installation(tmp_path, copy=True)


def test_the_installed_code_verifies(client):
    job = client.perform("verify-tools", run_tessera_integration=True)
    assert (job.outcome, set(job.checks.values())) == ("tools_verified", {"pass"})
    assert job.result["nodes"]["self_tests_passed"] == len(builtin_catalog())
    assert job.result["tessera_integration"]["result"] == "not_run"
    assert_fits_template(job.result, "verification-report")


def test_one_changed_byte_in_a_node_blocks_verify_and_every_run(copy):
    assert copy.job("run", AB)["outcome"] == "run_complete"
    copy.edit("data/nodes/clean.py", '"duplicates_removed"', '"duplicates_remowed"')
    job = copy.job("verify")
    assert (job["outcome"], job["checks"]["code-matches"], job["checks"]["nodes-match"]) == (
        "blocked",
        "fail",
        "fail",
    )
    assert job["result"]["module_digests"]["mismatched"] == ["data/nodes/clean.py"]
    assert job["result"]["nodes"]["mismatched"] == ["clean.dedupe_by_key"]
    assert_fits_template(job["result"], "verification-report")
    assert copy.job("run", AB)["error"]["code"] == "tools_not_verified"


def test_an_added_file_that_breaks_the_sandbox_is_reported(copy):
    (copy.root / "verbfleet/data/nodes/extra.py").write_text("this is not Python")
    job = copy.job("verify")
    assert (job["outcome"], job["result"]["working_tree_clean"]) == ("blocked", False)
    assert "data/nodes/extra.py" in job["error"]["message"]


@pytest.mark.long
def test_changing_a_helper_of_the_runtime_loses_the_hits(copy):
    copy.job("run", AB)
    copy.edit("data/steps.py", "if message not in notes:", "if not notes.count(message):")
    copy.repin()
    job = copy.job("run", AB)
    assert (job["outcome"], job["receipt"]["memo_hits"]) == ("run_complete", [])


def test_an_edit_loses_only_the_hits_that_depend_on_it(copy):
    def executed_after(*edits):
        for edit in edits:
            copy.edit(*edit)
        copy.repin()
        return copy.job("run", AB)["receipt"]["executed_steps"]

    steps = copy.job("run", AB)["receipt"]["executed_steps"]
    comment = ("engine/compiler/mermaid.py", "\ndef ", "\n# A comment.\ndef ")
    node = ("data/nodes/format.py", "for block in blocks if block)", "for block in blocks if len(block))")
    assert executed_after(comment, node) == ["decision_report"]
    helper = ("data/markup.py", '{"<": "&lt;", ">": "&gt;",', '{">": "&gt;", "<": "&lt;",')
    assert executed_after(helper) == ["decision_report"]
    assert executed_after(("schemas/canonical.py", "MAX_DEPTH = 64", "MAX_DEPTH = 65")) == steps


def test_a_node_made_nondeterministic_fails_the_proof(copy):
    source = (copy.root / "verbfleet/data/nodes/format.py").read_text()
    opening = re.search(r'def markdown_report\(.*?""".*?"""\n', source, re.DOTALL)[0]
    fickle = '    import random\n    title = str(random.random()) if title == "fickle" else title\n'
    copy.edit("data/nodes/format.py", opening, opening + fickle)
    copy.repin()
    job = copy.job("run", AB, "--set", "decision_report.title=fickle")
    assert (job["outcome"], job["checks"]["equivalent"], job["receipt"]) == ("blocked", "fail", None)
    assert "step 'decision_report'" in job["error"]["message"]
