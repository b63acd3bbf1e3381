"""Records what a release stores and offers, for every later release to be tested against.

Run it with that release's Python, from any folder but a checkout:

    python -P tests/compatibility/write_release.py tests/compatibility/releases/VERSION

`interface.json` lists the public interface. `stored.tar.xz` holds a home folder, a PostgreSQL dump with
its blobs, a backup and a receipt bundle, each with the jobs as the release reported them. Its signing keys
and tokens were made for it, and guard nothing.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import verbfleet

sys.path.insert(0, str(Path(__file__).parents[2]))  # For `tests`: the release is imported already.

CENTURY_SECONDS = 100 * 365 * 86_400
AB = "ab-candidate-selection"
TUNING = {
    "baseline": AB,
    "candidates": {"score_arm_b.bias": [-3, -2.8, -2.6, -2.4, -2, -1]},
    "weights": {"eval_arm_b.brier_score": -1},
    "round_size": 2,
}


def recipe(*steps):
    return {"recipe_id": "stored", "title": "Stored", "goal": "Outlast a release.", "steps": list(steps)}


READ = {"step_id": "read", "node_id": "ingest.csv_rows"}
SLUGS = recipe(
    READ,
    {"step_id": "slug", "node_id": "text.slugify", "in": {"rows": "read.rows"}, "params": {"field": "title"}},
)


def node(node_id, separator):
    port = {"name": "rows", "port_type": "records", "description": "The rows."}
    source = f"""\
def slugify(inputs, params):
    field, rows = params["field"], inputs["rows"]
    return {{"rows": [{{**row, "slug": "{separator}".join(row[field].lower().split())}} for row in rows]}}
"""
    case = {
        "name": "words",
        "inputs": {"rows": [{"title": "Big Cat"}]},
        "params": {"field": "title"},
        "expected": {"rows": [{"title": "Big Cat", "slug": f"big{separator}cat"}]},
    }
    return {
        "node_id": node_id,
        "summary": "Add a column with a text's slug.",
        "inputs": [port | {"required": True}],
        "outputs": [port],
        "params": [{"name": "field", "param_type": "str", "required": True}],
        "function_name": "slugify",
        "source_code": source,
        "spdx_license": "MIT",
        "test_cases": [case, case | {"name": "no rows", "inputs": {"rows": []}, "expected": {"rows": []}}],
        "why_needed": "No node makes slugs.",
    }


def command(*arguments):
    return subprocess.check_output([sys.executable, "-P", "-m", "verbfleet", *map(str, arguments)], text=True)


def fill(folder):
    """Runs jobs with no broker, and dies with a batch and a tuning half done."""
    client, ids = verbfleet.Client(), {}

    def send(name, verb, actor="ada", wait=True, **request):
        job = client.submit(verb, {**request, "meta": {"actor": actor}})
        ids[name] = job.id
        return client.wait(job, timeout=300) if wait else job

    def until(done):
        while not done():
            time.sleep(0.002)

    proposal = send("proposal", "propose-node", need="Make slugs.", draft=node("text.slugify", "-"))
    review = send("review", "review-node", "grace", proposal=proposal.result_pin, decision="accept")
    command("adopt", review.result_pin)
    titles = "title\n" + "".join(f"A Rather Long Title Of Post {number % 7}\n" for number in range(9000))
    assert send("large run", "run-recipe", recipe=SLUGS, inputs={"raw_csv": titles}).outputs_omitted
    send("bundled run", "run-recipe", recipe=AB)
    send("blocked run", "run-recipe", recipe=AB, inputs={})
    send("whole tuning", "tune-recipe", **TUNING)

    waiting = send("waiting composition", "compose-recipe", goal="Read the posts.", max_compiles=3)
    with verbfleet.Client(actor="ada") as ada:
        ada.wait(ada.answer(waiting, recipe(READ | {"node_id": "ingest.csv_row"})), timeout=300)
    send("waiting proposal", "propose-node", need="Make slugs.", draft={"node_id": "text.unfinished"})
    second = send("second proposal", "propose-node", need="Make slugs.", draft=node("text.snake", "_"))
    send("waiting review", "review-node", proposal=second.result_pin)

    cases = {f"case {number}": {"raw_csv": f"title\nPost {number}\n"} for number in range(6)}
    tuning = send("open tuning", "tune-recipe", wait=False, **TUNING)
    until(lambda: len(client.jobs(parent_id=tuning.id)) > 1)
    batch = send("open batch", "run-batch", wait=False, recipe=SLUGS, cases=cases)
    (folder / "ids.json").write_text(json.dumps(ids))
    until(lambda: len(client.jobs(parent_id=batch.id, state="done")) > 1)
    os._exit(0)


def record(folder, **settings):
    folder.mkdir()
    settings |= {"home": folder / "home", "question_ttl_seconds": CENTURY_SECONDS}
    os.environ.update({f"VERBFLEET_{name.upper()}": str(value) for name, value in settings.items()})
    command("migrate")
    token = command("token", "create", "ada", "--role", "owner").strip()
    subprocess.run([sys.executable, "-P", __file__, "--fill", folder], check=True)
    with verbfleet.Client() as client:
        jobs = {name: client.job(id_) for name, id_ in json.loads((folder / "ids.json").read_text()).items()}
        rows = client.output(jobs["large run"], "slug.rows")
    assert all(job.state == "waiting" for name, job in jobs.items() if name.startswith(("open", "waiting")))
    (folder / "ids.json").unlink()
    reported = {name: job.to_json() for name, job in jobs.items()}
    (folder / "expected.json").write_text(json.dumps({"token": token, "jobs": reported, "rows": rows}))
    return jobs


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(target):
    from tests.compatibility.interface import interface

    target.mkdir(parents=True, exist_ok=True)
    listing = {"interface": interface(), "job_schema": verbfleet.Job.model_json_schema()}
    (target / "interface.json").write_text(json.dumps(listing, indent=1, sort_keys=True) + "\n")

    from tests.support.servers import Postgres, postgres_program

    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        root = Path(scratch)
        jobs = record(root / "sqlite")
        command("backup", root / "backup")
        command("receipt", "export", jobs["large run"].id, "--out", root / "bundle.tar")
        (root / "public.pem").write_text(command("receipt", "key"))
        record(root / "postgresql", database_url=(url := postgres.new_database()))
        dump = [postgres_program("pg_dump"), "--no-owner", "--file", root / "postgresql/dump.sql", url]
        subprocess.run(dump, check=True)

        private = (scratch, sys.prefix, str(Path(verbfleet.__file__).parent))
        for path in filter(Path.is_file, root.rglob("*")):
            assert not [text for text in private if text.encode() in path.read_bytes()], path
        # A short host name occurs by chance in keys and compressed files, so it is sought as a word in text.
        assert socket.gethostname() not in re.findall(r"[\w+/-]+", (root / "postgresql/dump.sql").read_text())
        with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
            for path in sorted(root.iterdir()):
                archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    if sys.argv[1] == "--fill":
        fill(Path(sys.argv[2]))
    main(Path(sys.argv[1]))
