"""The demo, from an installation outside the checkout. Only verbfleet itself is installed afresh."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.fleet import environment
from tests.support.reference import ROOT, missing, shared
from tests.support.servers import free_port

SOURCES = ("LICENSE", "README.md", "pyproject.toml", ".gitignore")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    git = shutil.which("git") or missing("git is not installed")
    shutil.copytree(ROOT / "verbfleet", folder / "verbfleet")
    for name in SOURCES:
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=author", "-c", "user.email=author@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=Release"]):
        run(git, *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize(
    ("source", "broker"),
    [(built_wheel, "redis-server"), pytest.param(git_url, "embedded", marks=pytest.mark.long)],
)
def test_the_installed_demo_gives_the_packs_digests_and_reuses_the_other_workers_steps(
    tmp_path, source, broker
):
    if broker == "redis-server" and not shutil.which(broker):
        missing("redis-server is not installed")
    expected = [hashlib.sha256(path.read_bytes()).hexdigest() for path in shared("pack/expected").iterdir()]
    venv, empty = tmp_path / "venv", tmp_path / "empty"
    empty.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # A plain path, so the checkout's own editable install is not seen.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(venv / "bin/python", "-m", "pip", *install, source(tmp_path / "source"), cwd=empty)
    where = run(venv / "bin/python", "-c", "import verbfleet; print(verbfleet.__file__)", cwd=empty)
    assert where.startswith(str(packages))

    # Settings meant for a real fleet must not reach the demo's.
    env = environment(database_url=f"postgresql://127.0.0.1:{free_port()}/real") | {"TMPDIR": str(empty)}
    env["PATH"] = os.environ["PATH"] if broker == "redis-server" else str(empty)
    said = run(venv / "bin/verbfleet", "demo", cwd=empty, env=env)
    assert f"a broker ({broker}" in said
    assert re.search(r"2015 +12 +284.5 +24 +25.0", said) and re.search(r"monthly +sql.query +reused", said)
    assert [digest in said for digest in expected] == [True] * 4
    assert "worker-2 ran 5 steps and reused 7 that worker-1 had computed" in said
    assert list(empty.iterdir()) == []
