"""The guide to connections and the nightly tutorial, run as they are printed."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

import pandas as pd

from tests.docs.test_manual import blocks, commands
from tests.support.commands import commands_in
from tests.support.connections import UserDatabase
from tests.support.reference import ROOT
from tests.support.servers import S3, eventually, free_port, shared
from tests.worker.test_local import Up
from verbfleet import Client

GUIDE, TUTORIAL = "docs/guides/connections.md", "docs/start/nightly-pipeline.md"


def test_the_guide(tmp_path, monkeypatch, capsys, standing_client):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shop, orders = UserDatabase("sqlite", tmp_path), pd.read_csv(ROOT / "examples/monthly-revenue/orders.csv")
    with closing(shop.connect()) as connection:
        orders.to_sql("orders", connection, index=False, dtype={"ordered_on": "date"})
    sold = orders[orders.status != "refunded"]
    expected = (sold.quantity * sold.unit_price).groupby(sold.ordered_on.str[:8] + "01").sum().round(2)
    settings = {"home": standing_client._settings.home, "scope": "connections-guide"}
    run = commands_in(tmp_path, monkeypatch, capsys)

    done = [run(*command[1:], **settings) for command in commands(GUIDE)]

    assert [each.returncode for each in done] == [0] * 5, [each.stderr for each in done]
    assert "read orders from shop: 48 rows" in done[2].stdout and "replaced shop:growth" in done[2].stdout
    assert shop("select month, round(revenue, 2) from growth") == list(expected.items())
    assert pd.read_parquet(tmp_path / "reports/growth").revenue.round(2).tolist() == expected.tolist()
    for arguments, why in [
        (["-i", "orders=shp:orders"], "no connection 'shp'; this scope has reports, shop"),
        (["-i", "orders=shop:orders", "--write", "growth=shop:t"], "give --mode"),
        (["-i", "orders=shop:orders", "--write", "shop:t", "--mode", "append"], "OUTPUT=CONNECTION:TARGET"),
    ]:
        assert why in run("run", "examples/growth/recipe.yaml", *arguments, **settings).stderr
    assert run("check", "examples/growth/recipe.yaml", "-i", "orders=shop:orders", **settings).returncode == 0

    monkeypatch.chdir(tmp_path)
    for name, value in settings.items():
        monkeypatch.setenv(f"VERBFLEET_{name.upper()}", str(value))
    exec(blocks(GUIDE, "python")[0], {})
    assert capsys.readouterr().out == f"{len(expected) - 1} rows merged\n"


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples/nightly-pipeline", tmp_path, dirs_exist_ok=True)
    files = [(tmp_path / f"pipelines/{name}.yaml").read_text() for name in ("sales", "nightly")]
    assert blocks(TUTORIAL, "yaml") == files
    warehouse, heard = UserDatabase("postgresql", tmp_path), tmp_path / "heard"
    variables = {"LAKE_URL": shared(S3).new_bucket(), "HOOK_URL": f"http://127.0.0.1:{free_port()}/"}
    variables |= {"WAREHOUSE_URL": warehouse.url, "WAREHOUSE_PASSWORD": "unused", **shared(S3).env}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    monkeypatch.chdir(tmp_path)
    run, exported, settings, expected, tables = commands_in(tmp_path, monkeypatch, capsys), {}, {}, "", []
    page = (ROOT / TUTORIAL).read_text()

    with ExitStack() as stack:

        def perform(line):
            match shlex.split(os.path.expandvars(line)):
                case ["export", assignment]:
                    name, value = assignment.split("=")
                    exported[name] = settings[name.removeprefix("VERBFLEET_").lower()] = value
                case ["verbfleet", "up"]:
                    settings.update(stack.enter_context(Up(tmp_path, **exported)).settings)
                case ["python", script, "&"]:
                    with heard.open("w") as output:
                        listener = stack.enter_context(
                            subprocess.Popen([sys.executable, script], stdout=output)
                        )
                    stack.callback(listener.kill)
                case ["python", *arguments]:
                    monkeypatch.setattr("sys.argv", arguments)
                    runpy.run_path(arguments[0])
                case ["verbfleet", *arguments, ">", name]:
                    (tmp_path / name).write_text(run(*arguments, **settings).stdout)
                case words:
                    done = run(*words[1:], **settings)
                    assert (words[0], done.returncode) == ("verbfleet", 0), done.stderr

        for language, block in re.findall(r"```(sh|text)\n(.*?)```", page, re.DOTALL):
            if language == "sh":
                for line in block.splitlines():
                    perform(line)
            else:
                expected += block
                eventually(
                    lambda text=expected: heard.read_text().count("\n") == text.count("\n"), block, 120
                )
                assert heard.read_text() == expected
                tables.append(warehouse("select * from daily_sales order by day, region"))
        with Client(**settings) as client:
            last, blocked, _ = client.jobs(labels={"schedule": "nightly"})

    assert tables[0] == tables[1] == tables[2][:4] and "2026-03-03" in blocked.error.message
    assert [f"| {' | '.join(map(str, row))} |" for row in tables[2]] == re.findall(r"\| 2026.*", page)
    assert (last.details["sources"][0]["fetched"], last.steps[0].partitions.run) == (1, 1)
