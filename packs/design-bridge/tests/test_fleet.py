"""The command and the console, on real workers."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from typer.testing import CliRunner

from design_bridge.cli import app
from tests.interfaces.console.conftest import Person
from tests.support.console import Tags
from tests.support.fleet import RealFleet
from tests.support.servers import eventually
from verbfleet.interfaces.api.app import create_app
from verbfleet.interfaces.console.app import mount_console
from verbfleet.store.database.tokens import Tokens

from .samples import PACK, SAMPLE, SMALL, sample


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with RealFleet(tmp_path_factory.mktemp("design"), lease_seconds=3) as fleet:
        fleet.start_worker("first")
        yield fleet


@pytest.fixture
def command(real, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", real.env)
    monkeypatch.chdir(real.folder)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["design-bridge", *arguments])
        with pytest.raises(SystemExit) as ended:
            entry_points(group="console_scripts")["design-bridge"].load()()
        printed = "".join(capsys.readouterr())
        assert ended.value.code == status, printed
        return printed

    return run


def test_a_killed_worker_repeats_no_finished_role_and_the_console_shows_the_pictures(real):
    job = real.service.submit("design.run", {"requirement": sample(), "width": 360, "max_rounds": 1})
    eventually(
        lambda: any(entry.name == "stylist" for entry in real.service.job(job.id).entries), "the stylist"
    )
    real.workers[0].kill()
    before = real.service.job(job.id)
    assert not before.ended
    real.start_worker("second")
    job = real.settled(job)
    assert job.succeeded and job.worker == "second"
    assert job.entries[: len(before.entries)] == before.entries
    assert [entry.name for entry in job.entries if entry.tries == 1] == [
        *("settings", "uploads", "analyzer", "vision", "director", "layout_problem", "planner", "stylist"),
        *("renderer", "evaluator", "report"),
    ]

    mount_console(site := create_app(real.fleet))
    person, token = Person(site), Tokens(real.store.database).create("ada", "default", "submit")
    person.post("/sign-in", {"token": token})
    page = Tags(person.get(f"/jobs/{job.id}").text)
    shown = [image["src"] for image in page.named("img") if "/files/" in image["src"]]
    for address, field in zip(shown[:2], ("perspective", "floor_plan"), strict=True):
        assert person.get(f"http://127.0.0.1{address}").content == b"".join(
            real.service.blob(job.result[field]["$blob"])
        )


def test_a_wish_waits_for_its_reading_and_is_resumed_into_a_folder(real, command):
    (out := real.folder / "out").mkdir()
    (out / "adjust_plan.json").write_text("{}")
    asked = command("run", "A Nordic study with a desk", "--out=out", "--width=120", "--rounds=1", status=3)
    job = json.loads(command(*re.search(r"design-bridge (resume .* --yes)", asked)[1].split(), "--json"))
    assert job["result"]["generation_mode"] == "layout_and_style"
    names = {path.name for path in out.iterdir()}
    assert {"index.html", "perspective.png", "floor_plan.png", "scene_graph.json"} <= names
    assert "adjust_plan.json" not in names


def test_exit_statuses(real, command):
    (real.folder / "zero.json").write_text(SAMPLE.read_text().replace('"width": 4.6', '"width": 0'), "utf-16")
    assert "estimated_size.width" in command("run", "--requirement=zero.json", "--out=none", status=1)
    assert "cannot read absent.jpg" in command("run", "A study", "--image=absent.jpg", "--out=none", status=2)
    assert not (real.folder / "none").exists()


def test_diffusion_waits_for_a_worker_of_the_gpu_queue(real):
    job = real.service.submit("design.run", {"requirement": sample(), "renderer": "diffusers"} | SMALL)
    eventually(lambda: real.service.job(job.id).queue == "gpu", "the job to move")
    assert real.service.job(job.id).state == "queued"


def test_the_published_schemas_are_current(tmp_path):
    assert CliRunner().invoke(app, ["schemas", str(tmp_path)]).exit_code == 0
    fresh, published = (
        {p.name: p.read_text() for p in folder.iterdir()} for folder in (tmp_path, PACK / "schemas")
    )
    assert fresh == published and len(fresh) == 9, "run: design-bridge schemas packs/design-bridge/schemas"


def test_loading_the_pack_imports_no_heavy_library():
    code = "import sys, design_bridge; design_bridge.pack.manifest; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "PIL", "ortools", "torch", "design_bridge.catalog"} & {*loaded}
