import sys
import types

from tests.docs.test_manual import blocks


def test_the_guides_workflow_passes_the_guides_test(capsys, monkeypatch):
    workflow, _, test = blocks("docs/guides/workflows.md", "python")
    monkeypatch.setitem(sys.modules, "guide", module := types.ModuleType("guide"))
    exec(workflow + test, vars(module))
    assert capsys.readouterr().out.count("paying 1250") == 1
