import re
import shutil
import subprocess
import sys

import pytest

from tests.support.fleet import environment
from tests.support.reference import ROOT, missing

FILES = dict(
    re.findall(
        r'^```\w+ title="(.+?)"\n(.*?)^```', (ROOT / "docs/guides/enqueueing.md").read_text(), re.M | re.S
    )
)
RUNNERS = {".py": [sys.executable], ".sh": ["sh"], ".mjs": ["node"]}
NEEDS = {"with_curl.sh": "curl", "with_node.mjs": "node"}
SAYS_WHAT_IT_LOADED = """
import sys
print(sorted({"polars", "celery", "sqlalchemy", "redis", "verbfleet"} & sys.modules.keys()), file=sys.stderr)
"""


def run_example(name, folder, env, more=""):
    if name in NEEDS and not shutil.which(NEEDS[name]):
        missing(f"{NEEDS[name]} is not installed")
    for title, text in FILES.items():
        (folder / title).write_text(text + more if title == name else text)
    command = [*RUNNERS[(folder / name).suffix], name]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8-sig")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-2:] == ["north,2,42.5", "south,1,4.5"]
    return done.stderr.strip()


@pytest.mark.parametrize("name", NEEDS)
def test_the_example_for_another_language_runs(real, tmp_path, name):
    run_example(name, tmp_path, environment(url=real.url, token=real.token()))


def test_the_python_example_runs_over_http_and_loads_nothing_heavy(real, tmp_path):
    env = environment(url=real.url, token=real.token())
    assert run_example("with_client.py", tmp_path, env, SAYS_WHAT_IT_LOADED) == "['verbfleet']"
    assert not (tmp_path / ".verbfleet").exists()


def test_the_python_example_runs_through_the_broker(real, tmp_path):
    run_example("with_client.py", tmp_path, real.fleet.env)


def test_the_celery_example_runs_without_verbfleet(real, tmp_path):
    env = environment(broker_url=real.fleet.redis.url)
    assert run_example("with_celery.py", tmp_path, env, SAYS_WHAT_IT_LOADED) == "['celery', 'redis']"


def test_the_table_of_routes_is_complete(real):
    with real.http() as http:
        paths = http.get("/openapi.json").json()["paths"]
    served = {
        f"{method.upper()} {re.sub('/verbs/.+', '/verbs/{verb}', path)}"
        for path, operations in paths.items()
        for method in operations
    }
    listed = re.findall(r"^\| `([A-Z]+ /\S+)` ", (ROOT / "docs/reference/http-api.md").read_text(), re.M)
    assert set(listed) == served | {"POST /mcp"}
