"""Runs the command line, on this package or on an edited copy of it."""

import json
import os
import shutil
import subprocess
import sys

from tests.support.reference import ROOT


class Installation:
    def __init__(self, folder, *, copy=False):
        self.folder = folder
        self.root = folder / "code" if copy else ROOT
        if copy:
            for name in ("verbfleet", "scripts"):
                shutil.copytree(ROOT / name, self.root / name)
            shutil.copy(ROOT / "pyproject.toml", self.root)

    def edit(self, relative, old, new):
        path = self.root / "verbfleet" / relative
        assert self.root != ROOT and old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    def repin(self):
        done = self.python("-m", "scripts.pins")
        assert done.returncode == 0, done.stderr

    def python(self, *arguments, stdin=None, **settings):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("VERBFLEET_")}
        environment |= {f"VERBFLEET_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {"PYTHONPATH": str(self.root), "COLUMNS": "120"}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, input=stdin, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def cli(self, *arguments, **options):
        return self.python("-m", "verbfleet", *arguments, **options)

    def job(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)
