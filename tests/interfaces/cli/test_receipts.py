import json

import pytest

from tests.support.api import ServeThread
from tests.support.commands import commands_in
from tests.support.copies import Installation
from tests.support.recipes import AB
from verbfleet import Client
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A home folder, and the one job that has run there."""
    home = tmp_path_factory.mktemp("home")
    with Client(home=home) as client:
        return home, client.run(AB)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    return commands_in(tmp_path, monkeypatch, capsys)


def test_a_stranger_verifies_and_replays_with_two_files_and_gains_no_others(fleet, cli, tmp_path):
    home, job = fleet
    name = cli("receipt", "export", job.id, home=home).stdout.strip()
    (tmp_path / "fleet.pem").write_text(cli("receipt", "key", home=home).stdout)

    verified = Installation(tmp_path).cli("receipt", "verify", name, "--key", "fleet.pem")
    assert verified.returncode == 0 and job.receipt.output_sha256 in verified.stdout
    replayed = cli("receipt", "replay", name)
    assert replayed.returncode == 0 and f"same outputs {job.receipt.output_sha256}" in replayed.stdout
    assert "anybody may have made" in replayed.stderr
    assert cli("receipt", "verify", name).returncode == 2

    (tmp_path / "newer.pem").write_text(cli("receipt", "rotate", home=home).stdout)
    assert "error[unknown_key]" in cli("receipt", "verify", name, "--key", "newer.pem").stderr
    bundle = tmp_path / name
    bundle.write_bytes(bundle.read_bytes().replace(b"Headline Metrics", b"Headline metrics"))
    changed = cli("receipt", "verify", name, "--key", "fleet.pem", "--json")
    assert changed.returncode == 1
    assert json.loads(changed.stdout)["error"]["message"].startswith("outputs.json was changed")
    assert {path.name for path in tmp_path.iterdir()} == {name, "fleet.pem", "newer.pem"}


def test_the_commands_give_the_same_through_the_http_api(fleet, cli, tmp_path):
    home, job = fleet
    with ServeThread(Fleet(Settings(home=home))) as served:
        remote = {"url": served.url, "token": served.token(scope="default")}
        assert cli("receipt", "export", job.id, "-o", "remote.tar", **remote).returncode == 0
        (tmp_path / "fleet.pem").write_text(cli("receipt", "key", **remote).stdout)
        found = cli("receipt", "find", job.receipt.input_sha256, "--by=input", **remote).stdout.split()
        assert (found[0], found[-1]) == (job.id, "valid")
        assert "rotate it there" in cli("receipt", "rotate", **remote).stderr

        elsewhere = {"url": served.url, "token": served.token(scope="other")}
        assert cli("receipt", "find", job.receipt.input_sha256, **elsewhere).returncode == 1
        assert "error[not_found]" in cli("receipt", "export", job.id, **elsewhere).stderr
    direct = cli("receipt", "export", job.id, "-o", "direct.tar", "--json", home=home)
    assert json.loads(direct.stdout)["receipt"] == job.receipt.to_json()
    assert (tmp_path / "remote.tar").read_bytes() == (tmp_path / "direct.tar").read_bytes()
    assert cli("receipt", "verify", "remote.tar", "--key", "fleet.pem").returncode == 0
    assert not (tmp_path / ".verbfleet").exists()
