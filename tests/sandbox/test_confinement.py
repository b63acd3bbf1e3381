"""The sandbox for other users, in other installations, and on kernels that lack a layer."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.support.fleet import environment
from tests.support.growth import slug_node
from tests.support.recipes import DIGEST
from tests.support.reference import ROOT, missing
from verbfleet.sandbox import selftest
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.sandbox.wire import Frame

NOBODY = 65534
REPORT = """
import ctypes, json, os, sys
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.selftest import sandbox_target
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.sandbox.wire import Frame

sandbox = Sandbox(Limits(1 << 30, 1 << 30))
with sandbox.child(lambda: None) as child:
    failed = [node["failed"] for node in child.ask(Frame({"op": "self_test"})).header["nodes"].values()]
    status = open(f"/proc/{child.pid}/status").read()
with sandbox.fresh_child(lambda: None, "sandbox.function_server") as child:
    source = "def read(path, _): return open(path).read()"
    request = {"source": source, "function": "read", "inputs": sys.argv[1], "params": {}}
    read = child.ask(Frame(request)).header
print(json.dumps({
    "user": os.getuid(), "target": sandbox_target(sandbox, lambda: None), "failed": sum(failed, []),
    "read": read, "status": status, "dumpable": ctypes.CDLL(None).prctl(3, 0, 0, 0, 0),
}))
"""
OLD_KERNEL = """
import os, sys
from verbfleet.sandbox import kernel
from verbfleet.sandbox import seccomp as s

kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
s.install([
    (s.LOAD, 0, 0, s.NUMBER), (s.IF_EQUAL, 3, 0, 444),
    (s.IF_EQUAL, 0, 3, s.numbers_on(os.uname().machine)["prctl"]),
    (s.LOAD, 0, 0, s.ARGUMENTS), (s.IF_EQUAL, 0, 1, kernel.PR_SET_SECCOMP), s.UNKNOWN, s.ALLOW,
])
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
"""Runs Python where asking for Landlock or seccomp fails, as it does on a kernel that has neither."""


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture
def project():
    """A folder that any user can read, with a secret, this package and its libraries side by side."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / ".env").write_text("SECRET=1")
        libraries = Path(importlib.util.find_spec("polars").origin).parents[1]
        wanted = (
            path
            for name in ("polars", "fastexcel", "duckdb", "tzdata", "psutil")
            for path in libraries.glob(f"*{name}*")
        )
        for path in (ROOT / "verbfleet", *wanted):
            copy = partial(shutil.copytree, copy_function=link_or_copy) if path.is_dir() else link_or_copy
            copy(path, folder / path.name)
        yield folder


def report(python, project, **options):
    command = [python, "-S", "-c", REPORT, project / ".env"]
    done = subprocess.run(command, cwd=project, env={}, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["target"]["result"], found["failed"], found["dumpable"]) == ("pass", [], 0)
    assert found["read"]["error"].startswith("PermissionError")
    assert "NoNewPrivs:\t1" in found["status"]
    return found


def runs_for_nobody(python):
    try:
        check = [python, "-c", "import ctypes, sys; assert sys.version_info >= (3, 11)"]
        return subprocess.run(check, user=NOBODY, cwd="/", capture_output=True).returncode == 0
    except OSError:
        return False


def test_an_unprivileged_user_is_confined_and_the_project_stays_closed(project):
    python, user = sys.executable, {}
    if os.geteuid() == 0:
        python = next(filter(runs_for_nobody, [sys.executable, "/usr/bin/python3"]), None)
        python or missing("no Python 3.11 here runs for an unprivileged user")
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    assert report(python, project, **user)["user"] != 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run from another user's private folder")
def test_root_can_run_from_another_users_private_folder(project):
    os.chown(project, NOBODY, NOBODY)
    project.chmod(0o700)
    assert "CapEff:\t0000000000000004" in report(sys.executable, project)["status"]


def test_the_child_has_no_capability_and_cannot_read_the_checkout_around_the_package():
    source = (
        "import os\ndef read(path, _): return os.listdir(path) if os.path.isdir(path) else open(path).read()"
    )
    with Sandbox(Limits(1 << 30, 1 << 30)).fresh_child(lambda: None, "sandbox.function_server") as process:
        assert "CapPrm:\t0000000000000000" in Path(f"/proc/{process.pid}/status").read_text()
        replies = [
            process.ask(
                Frame({"source": source, "function": "read", "inputs": str(path), "params": {}})
            ).header
            for path in (ROOT / "verbfleet" / "errors.py", ROOT / "pyproject.toml", ROOT)
        ]
    assert [reply.get("error", "")[:15] for reply in replies] == ["", "PermissionError", "PermissionError"]


def test_the_self_test_fails_when_a_canary_is_reached(monkeypatch, tmp_path):
    """Within the package, a canary is readable."""
    lenient = selftest.PROBES.read_text().replace(
        '(folder / "secret").read_bytes', f"Path({selftest.__file__!r}).read_bytes"
    )
    (tmp_path / "probes.py").write_text(lenient)
    monkeypatch.setattr(selftest, "PROBES", tmp_path / "probes.py")
    with closing(Sandbox(Limits(1 << 30, 1 << 30))) as sandbox:
        assert selftest.sandbox_target(sandbox, lambda: None) == {
            "result": "fail",
            "evidence": "node code could read a file",
        }


def on_an_old_kernel(*arguments, stdin=None, **settings):
    command = [sys.executable, "-c", OLD_KERNEL, *arguments]
    done = subprocess.run(
        command, env=environment(**settings), cwd=ROOT, input=stdin, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout)


def test_without_the_layers_every_probe_reaches_its_canary():
    script = """if True:
        import json
        from verbfleet.sandbox import process
        from verbfleet.sandbox import selftest
        from verbfleet.sandbox import supervisor
        sandbox = supervisor.Sandbox(process.Limits(1 << 30, 1 << 30, allow_unconfined_code=True))
        with sandbox.fresh_child(lambda: None, "sandbox.function_server") as found:
            print(json.dumps(selftest.try_canaries(found)))
    """
    reached = on_an_old_kernel("-c", script)
    # Neither is the layers' doing: the child is given no environment, and root's child has no capabilities.
    stopped = {
        "see the worker's environment",
        *(["read another process's environment"] * (os.geteuid() == 0)),
    }
    assert {attempt for attempt, succeeded in reached.items() if not succeeded} == stopped


def test_without_the_layers_built_in_nodes_warn_and_other_code_needs_consent(tmp_path):
    run = on_an_old_kernel("-m", "verbfleet", "run", DIGEST, "--json", home=tmp_path)
    assert (run["outcome"], run["receipt"]["sandbox"]) == ("run_complete", "process")
    assert "unconfined" in [warning["code"] for warning in run["warnings"]]
    propose = ("-m", "verbfleet", "submit", "propose-node", "-", "--json")
    request = json.dumps({"need": "Make slugs.", "draft": slug_node()})
    assert on_an_old_kernel(*propose, stdin=request, home=tmp_path)["error"]["code"] == "sandbox_unavailable"
    allowed = on_an_old_kernel(*propose, stdin=request, home=tmp_path, allow_unconfined_code=True)
    assert (allowed["outcome"], allowed["sandbox"]) == ("proposal_ready", "process")
