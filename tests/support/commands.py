"""The command line in this process, with its real error handling and exit status."""

import os
from subprocess import CompletedProcess

import pytest

from verbfleet.interfaces.cli.main import main


def commands_in(folder, monkeypatch, capsys):
    def run(*arguments, **settings):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.chdir(folder)
            patch.setattr("sys.argv", ["verbfleet", *arguments])
            for name in [name for name in os.environ if name.startswith("VERBFLEET_")]:
                patch.delenv(name)
            for name, value in settings.items():
                patch.setenv(f"VERBFLEET_{name.upper()}", str(value))
            main()
        return CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run
