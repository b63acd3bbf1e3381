from contextlib import closing

import pytest

from verbfleet.errors import Refusal
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.sandbox.wire import Frame
from verbfleet.sandbox.workspace import Workspace

ATTEMPTS = {
    "open('inputs/part').read()": True,
    "open('scratch/new', 'w').write('x')": True,
    "open('inputs/part', 'a').write('x')": False,
    "os.open('inputs/part', os.O_RDONLY | os.O_TRUNC)": False,
    "os.unlink('inputs/part')": False,
    "os.chmod('inputs/part', 0o777)": False,
    "open('inputs/new', 'w')": False,
    "os.link('inputs/part', 'scratch/link')": False,
    "os.symlink('/etc/hostname', 'scratch/link')": False,
    "os.mkdir('scratch/folder')": False,
    "os.listdir('..')": False,
}


def test_a_child_reads_its_inputs_and_writes_plain_files_in_its_scratch_folder_alone(tmp_path):
    sandbox = Sandbox(Limits(1 << 30, 1 << 30), tmp_path)
    with sandbox.fresh_child(lambda: None, "sandbox.function_server", files_of="a") as child:
        (part := child.workspace.inputs / "part").write_text("stored")

        def succeeds(attempt):
            source = f"import os\ndef attempt(*_):\n    {attempt}"
            reply = child.ask(
                Frame({"source": source, "function": "attempt", "inputs": {}, "params": {}})
            ).header
            assert reply.get("error", "PermissionError").startswith("PermissionError"), reply
            return "error" not in reply

        assert {attempt: succeeds(attempt) for attempt in ATTEMPTS} == ATTEMPTS
        assert part.read_text() == "stored"
    assert list((tmp_path / "sandboxes").iterdir()) == []


def test_a_child_that_has_files_serves_one_scope_and_is_emptied_between_jobs(tmp_path):
    def serving(scope):
        with sandbox.child(lambda: None, files_of=scope) as child:
            assert list(child.workspace.inputs.iterdir()) == []
            (child.workspace.inputs / "part").touch()
            return child.pid

    with closing(Sandbox(Limits(1 << 30, 1 << 30), tmp_path)) as sandbox:
        first, again, other = map(serving, "aab")
        assert first == again != other
        assert len(list((tmp_path / "sandboxes").iterdir())) == 1


def test_an_abandoned_folder_is_removed_and_a_live_one_is_not(tmp_path):
    live = Workspace(tmp_path)
    (tmp_path / "abandoned/scratch").mkdir(parents=True)
    later = Workspace(tmp_path)
    assert {*tmp_path.iterdir()} == {live.path, later.path}
    with pytest.raises(Refusal), live.take("../../secret"):
        pass
    live.remove()
    later.remove()
