"""docker-compose.yml, as Compose reads it and as plain processes. No container is started."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.fleet import VERBFLEET, WorkerProcess, environment
from tests.support.operating import fetch
from tests.support.recipes import TRIAGE
from tests.support.reference import ROOT, missing
from tests.support.servers import Postgres, Redis, eventually, free_port, shared


def compose_config(folder):
    program = shutil.which("docker-compose") or missing("docker-compose is not installed")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    command = [program, "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)


def make_secrets(folder):
    if not shutil.which("openssl"):
        missing("openssl is not installed")
    subprocess.run([ROOT / "deploy/make-secrets.sh"], cwd=folder, check=True, capture_output=True, timeout=60)


@pytest.fixture
def project(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    return tmp_path


@pytest.fixture
def config(project):
    make_secrets(project)
    done = compose_config(project)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_there_is_no_default_password(project):
    done = compose_config(project)
    assert (done.returncode > 0, "run deploy/make-secrets.sh" in done.stderr) == (True, True)


def test_secrets_are_random_private_and_made_once(project):
    (project / ".env").write_text("API_PORT=8080")
    made = [project / ".env", project / "deploy/secrets/signing-key.pem"]
    make_secrets(project)
    first = [path.read_text() for path in made]
    make_secrets(project)
    assert [path.read_text() for path in made] == first
    assert len(set(re.findall(r"^\w+_PASSWORD=([0-9a-f]{48})$", first[0], re.MULTILINE))) == 4
    assert [path.stat().st_mode & 0o777 for path in (made[0], made[1].parent)] == [0o600, 0o700]


def test_ports_are_on_loopback_services_are_checked_and_workers_scale(config):
    services = config["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert {name for name, each in services.items() if "healthcheck" not in each} == {"migrate"}
    assert not {"ports", "container_name"} & services["worker"].keys()
    assert re.search(r"^USER [1-9]", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)


class OnThisMachine:
    """Runs the services' commands and health checks, with local addresses and paths for the containers'."""

    def __init__(self, config, folder, cleanup):
        self.services, self.folder, self.cleanup = config["services"], folder, cleanup
        self.ports = {"api": free_port(), "flower": free_port()}
        self.places = {
            "0.0.0.0": "127.0.0.1",
            "8000": str(self.ports["api"]),
            "5555": str(self.ports["flower"]),
            "/data/blobs": str(folder / "blobs"),
            "/tmp/verbfleet": str(folder / "home"),
            "/run/secrets/signing-key": config["secrets"]["signing-key"]["file"],
            "postgres:5432/verbfleet": shared(Postgres).new_database().partition("@")[2],
            "$$": "$",
        }
        for name in ("broker", "cache"):
            redis = cleanup.enter_context(Redis(*self.services[name]["command"][1:]))
            self.places[f"{name}:6379"] = f"127.0.0.1:{redis.port}"
            self.places[f"{name}-cli"] = f"redis-cli -p {redis.port}"

    def local(self, text):
        # A port's digits may also turn up inside a password.
        patterns = (rf"\b{place}\b" if place.isdigit() else re.escape(place) for place in self.places)
        return re.sub("|".join(patterns), lambda found: self.places[found[0]], text)

    def env(self, name):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        given = {key: self.local(value) for key, value in self.services[name]["environment"].items()}
        return environment() | {"PATH": path, "no_proxy": "127.0.0.1"} | given

    def run(self, *arguments):
        command = [*VERBFLEET, *(arguments or self.services["migrate"]["command"])]
        done = subprocess.run(command, env=self.env("migrate"), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, name):
        command = [*VERBFLEET, *map(self.local, self.services[name]["command"])]
        process = WorkerProcess(name, command, self.env(name), self.folder / f"{name}.log")
        self.cleanup.callback(process.kill)
        return process

    def healthy(self, name):
        kind, *words = self.services[name]["healthcheck"]["test"]
        words = [self.local(word.replace("redis-cli", f"{name}-cli")) for word in words]
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=self.env(name), capture_output=True, timeout=60).returncode == 0


@pytest.mark.long
def test_the_services_commands_and_settings_make_a_working_fleet(config, project):
    with ExitStack() as cleanup:
        site = OnThisMachine(config, project, cleanup)
        site.run()
        assert not any(map(site.healthy, ["worker", "api", "flower"]))
        processes = [site.start(name) for name in ("worker", "api", "flower")]
        token = site.run("token", "create", "admin", "--scope", "default", "--role", "owner").strip()
        processes[0].wait_ready()
        for name in ("broker", "cache", "worker", "api", "flower"):
            eventually(lambda name=name: site.healthy(name), f"{name} to be healthy")

        job = httpx.post(
            f"http://127.0.0.1:{site.ports['api']}/v1/verbs/run-recipe?wait=60",
            json={"recipe": TRIAGE},
            headers={"Authorization": f"Bearer {token}"},
            timeout=90,
            trust_env=False,
        ).json()
        assert job.get("outcome") == "run_complete", job
        checks = json.loads(site.run("doctor", "--json"))["checks"]
        assert {check["check"] for check in checks if check["result"] != "ok"} <= {"sandbox", "disk"}

        flower, auth = f"http://127.0.0.1:{site.ports['flower']}", site.env("flower")["VERBFLEET_FLOWER_AUTH"]
        assert [fetch(f"{flower}/api/tasks", given)[0] for given in (None, "operator:wrong")] == [401, 401]
        workers = eventually(lambda: json.loads(fetch(f"{flower}/api/workers?refresh=1", auth)[1]), "workers")
        pages = [fetch(f"{flower}/{path}", auth) for path in ("broker", *(f"worker/{w}" for w in workers))]
        assert {status for status, _, _ in pages} == {200}
        assert [process.stop() for process in processes] == [0, 0, 0]
    shown = json.dumps(workers) + "".join([text for _, text, _ in pages] + [p.output() for p in processes])
    assert not [line for line in (project / ".env").read_text().split() if line.partition("=")[2] in shown]
