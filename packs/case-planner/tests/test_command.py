import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from tests.support.fleet import environment
from tests.support.servers import free_port
from verbfleet import Client

from case_planner.cli import main
from case_planner.cli.example import FILES
from case_planner.example.shop import Shop

from .support import files_in, query, serving, shell

README = Path(__file__).parents[1] / "README.md"
ANSWERS = FILES / "answers"
CASES = ["TC-101", "TC-102", "cancellation", "full-refund", "gold-discount", "partial-refunds"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, shop):
    """Runs `case-planner plan` in a copy of the example, and gives its status and what it printed."""
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", environment())
    with Client() as client:
        client.add_connection("shop", f"sqlite:///{shop.database}", writable=True)
        client.add_connection("shop_api", shop.url, writable=True)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["case-planner", "plan", *shlex.split(line), "--out", "out"])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_readmes_example_plans_six_cases_whose_commands_do_what_they_say(tmp_path):
    port = free_port()
    env = environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    first = re.search(r"^case-planner example\b[^#\n]*", README.read_text(), re.MULTILINE)[0]
    assert shell(f"{first} --port {port}", tmp_path, env=env).count("planned ") == 6
    here = tmp_path / "shop-example"
    written = files_in(here / "out")
    names = [f"{case}/{name}" for case in CASES for name in ("case-executable.md", "manifest.json")]
    assert sorted(written) == sorted([*names, "business-context.json"])
    for case in CASES:
        document = written[f"{case}/case-executable.md"].decode()
        assert not re.search(rf"curl|sqlite|http|127\.0|{port}|/", document)
    assert "Refund the order SO-" in written["full-refund/case-executable.md"].decode()

    def run(case):
        manifest = json.loads(written[f"{case}/manifest.json"])
        return [json.loads(shell(each["filledCmd"], tmp_path)) for each in manifest["actions"]]

    with serving(Shop(here / "shop.db", port)):
        script = shell("case-planner commands out/full-refund | sh", here, env=env)
        order = json.loads(script.splitlines()[-1])["data"]
        assert (order["status"], order["refunded"]) == ("refunded", 72)
        part, too_much = run("partial-refunds")
        assert (part["data"]["status"], part["data"]["refunded"], too_much["code"]) == (
            "partly refunded",
            10.5,
            409,
        )
        order, chair = run("cancellation")
        assert (order["data"]["status"], chair["data"]["stock"]) == ("cancelled", 5)
        assert [each["message"] for each in run("TC-101")] == ["not enough stock"]
        (customer,), order = run("TC-102")
        assert (customer["name"], order["message"]) == ("Test O'Account", "the customer is blocked")
        order, tea = run("gold-discount")
        assert (order["data"]["total"], order["data"]["note"], tea["data"]["stock"]) == (360, "周末送货", 8)
    assert query(here / "shop.db", "select count(*) from customers") == [(6,)]


def test_each_question_has_its_exit_status(command, shop):
    Path("bad.json").write_text('{"actions": []}')
    status, out, _ = command(
        "cases/cancellation.feature --tools tools.yaml --requirements requirements.md --json"
    )
    job = json.loads(out)
    assert (status, job["verb"], job["question"]["name"]) == (12, "cases.plan", "knowledge-build")

    def answer(path):
        return command(f"--resume {job['id']} --patch {path}")

    assert answer(ANSWERS / "knowledge-build.json")[0] == 11
    status, _, err = answer("tools.yaml")
    assert status == 1 and "does not fit" in err
    assert answer(ANSWERS / "cancellation/parse-case.json")[0] == 13
    Path("none.json").write_text('{"tools": {"step 2": null}}')
    assert [answer(path)[0] for path in ("none.json", "bad.json")] == [11, 11]
    status, out, _ = answer("bad.json")
    assert status == 14 and "step 2: it has no action" in out
    assert list(files_in("out")) == ["business-context.json"]

    Path("gate.json").write_text('{"manual": [1, 2]}')
    printed = re.search(r"To answer: case-planner plan (.*) ANSWER", out)[1]
    assert command(f"{printed} gate.json")[0] == 0 and len(files_in("out")) == 3


def test_a_batch_writes_what_is_done_and_planning_again_gives_the_same_bytes(command, shop):
    Path("cases/empty.md").touch()
    Path("answers/TC-101/parse-case.json").rename("later.json")
    cases = " ".join(map(str, sorted(Path("cases").iterdir())))
    status, out, err = command(f"{cases} --tools tools.yaml --requirements requirements.md --answers answers")
    assert (status, out.count("planned out/"), err) == (
        11,
        5,
        "error[case_unusable]: empty (in empty.md): it is empty\n",
    )
    status, out, _ = command(f"--resume {re.search(r'--resume (.*?) ', out)[1]} --patch later.json")
    assert (status, out.count("planned out/")) == (1, 6)

    written, counts = files_in("out"), shop.counts()
    shutil.move("out/business-context.json", "saved.json")
    shutil.rmtree("out")
    status, out, _ = command(
        f"{cases.replace('cases/empty.md', '')} --tools tools.yaml --context saved.json --json"
    )
    assert (status, json.loads(out)["verb"]) == (0, "cases.dispatch")
    assert (files_in("out"), shop.counts()) == (written, counts)


def test_an_edit_to_a_recorded_answer_is_not_passed_over(command):
    line = "cases/partial-refunds.md --tools tools.yaml --answers answers"
    assert command(line)[::2] == (0, "")
    Path("bad.yaml").write_text("tools: [{name: x, makes: x, sql: {connection: shop}}]")
    assert "tool 1, sql.statement: Field required" in command(line.replace("tools.yaml", "bad.yaml"))[2]
    Path("answers/partial-refunds/parse-case.json").write_text('{"actions": [{"step": 1, "manual": true}]}')
    assert "add --ask-again" in command(line)[2]
    status, out, _ = command(f"{line} --ask-again --json")
    assert (status, json.loads(out)["question"]["context"]["round"]) == (11, 2)


def test_the_readmes_tools_file_and_answer_are_valid():
    import yaml

    from case_planner.answers import Decision, Reading
    from case_planner.tools.declared import ToolsFile

    text = README.read_text()
    documents = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]
    assert all(ToolsFile.model_validate({"tools": []} | each) for each in documents) and len(documents) == 2
    reading, decision = map(json.loads, re.findall(r"```json\n(.*?)```", text, re.DOTALL))
    assert Reading.model_validate(reading).entities and Decision.model_validate(decision).values
