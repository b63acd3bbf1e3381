import json
import subprocess

import pytest

from tests.support.copies import Installation
from tests.support.fleet import VERBFLEET, environment
from tests.support.recipes import AB
from tests.support.servers import eventually, free_port
from verbfleet import Client
from verbfleet.errors import Unavailable


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """A folder with a fleet in it, which has run one job."""
    here = Installation(tmp_path_factory.mktemp("author"))
    here.run = here.job("run", AB)
    return here


def test_a_stranger_verifies_and_replays_with_two_files_and_gains_no_others(author, tmp_path):
    stranger, digest = Installation(tmp_path), author.run["receipt"]["output_sha256"]
    name = author.cli("receipt", "export", author.run["id"]).stdout.strip()
    bundle = (author.folder / name).rename(tmp_path / name)
    (tmp_path / "fleet.pem").write_text(author.cli("receipt", "key").stdout)

    verified = stranger.cli("receipt", "verify", name, "--key", "fleet.pem")
    assert verified.returncode == 0 and digest in verified.stdout
    replayed = stranger.cli("receipt", "replay", name)
    assert replayed.returncode == 0 and f"same outputs {digest}" in replayed.stdout
    assert "anybody may have made" in replayed.stderr
    assert stranger.cli("receipt", "verify", name).returncode == 2

    (tmp_path / "newer.pem").write_text(author.cli("receipt", "rotate").stdout)
    assert "error[unknown_key]" in stranger.cli("receipt", "verify", name, "--key", "newer.pem").stderr
    bundle.write_bytes(bundle.read_bytes().replace(b"Headline Metrics", b"Headline metrics"))
    changed = stranger.cli("receipt", "verify", name, "--key", "fleet.pem", "--json")
    assert changed.returncode == 1
    assert json.loads(changed.stdout)["error"]["message"].startswith("outputs.json was changed")
    assert {path.name for path in tmp_path.iterdir()} == {name, "fleet.pem", "newer.pem"}


def test_the_commands_give_the_same_through_the_http_api(author, tmp_path):
    port, job_id = free_port(), author.run["id"]
    url, remote = f"http://127.0.0.1:{port}", Installation(tmp_path)
    server = subprocess.Popen([*VERBFLEET, "serve", f"--port={port}"], cwd=author.folder, env=environment())

    def serving():
        try:
            with Client(url=url) as client:
                return client.job(job_id)
        except Unavailable:
            return None

    try:
        eventually(serving, "the API to answer")
        assert remote.cli("receipt", "export", job_id, "-o", "run.tar", url=url).returncode == 0
        (tmp_path / "fleet.pem").write_text(remote.cli("receipt", "key", url=url).stdout)
        found = remote.cli("receipt", "find", author.run["receipt"]["input_sha256"], "--by=input", url=url)
        assert found.stdout.startswith(job_id) and found.stdout.split()[-1] == "valid"
        assert "rotate it there" in remote.cli("receipt", "rotate", url=url).stderr
    finally:
        server.terminate()
        server.wait(60)
    assert author.job("receipt", "export", job_id, "-o", "run.tar")["receipt"] == author.run["receipt"]
    assert (tmp_path / "run.tar").read_bytes() == (author.folder / "run.tar").read_bytes()
    assert remote.job("receipt", "verify", "run.tar", "--key", "fleet.pem")["verified"]
    assert not (tmp_path / ".verbfleet").exists()
