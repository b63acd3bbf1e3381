"""What tests of the operator's tools share."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from base64 import b64encode
from pathlib import Path

from typer.testing import CliRunner

from tests.support.servers import Server, alive, eventually
from verbfleet.interfaces.cli.main import build_app


def command(*arguments, **settings):
    """Run `verbfleet` in this process, with only these settings. Its errors are raised."""
    env = {name: None for name in os.environ if name.startswith("VERBFLEET_")}
    env |= {f"VERBFLEET_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return CliRunner().invoke(build_app(), list(map(str, arguments)), env=env, catch_exceptions=False)


def command_json(*arguments, **settings):
    return json.loads(command(*arguments, "--json", **settings).stdout)


def fetch(url, auth=None, method="GET"):
    """The status, text and headers."""
    headers = {"Authorization": f"Basic {b64encode(auth.encode()).decode()}"} if auth else {}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(urllib.request.Request(url, headers=headers, method=method), timeout=30)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode(), response.headers


def age_files(folder, seconds):
    then = time.time() - seconds
    for path in Path(folder).rglob("*"):
        os.utime(path, (then, then))


def wait_until_gone(processes):
    eventually(lambda: not any(map(alive, processes)), "every process to end")


class EmbeddedBroker(Server):
    def __init__(self):
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [sys.executable, "-m", "verbfleet.broker.embedded", str(self.port)]
