import sys
import types

from tests.docs.test_manual import blocks
from verbfleet import testing


def test_the_guides_workflow_passes_the_guides_test(capsys, monkeypatch):
    workflow, _, test = blocks("docs/guides/workflows.md", "python")
    monkeypatch.setitem(sys.modules, "guide", module := types.ModuleType("guide"))
    exec(workflow + test, vars(module))
    assert capsys.readouterr().out.count("paying 1250") == 1


def test_the_readmes_workflow_pays_once_through_crashes(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "readme", module := types.ModuleType("readme"))
    exec(blocks("README.md", "python")[0], vars(module))
    request = {"order": "A-1", "cents": 900}
    job = testing.run(module.pack, "refund", request, answers={"amount": 750}, crash=True)
    assert job.result == {"order": "A-1", "cents": 750}
    assert capsys.readouterr().out == "paying 750\n"
