"""A real fleet whose workers write down each step that they have a sandbox run or prove."""

import sys
from collections import Counter
from pathlib import Path

from tests.support.fleet import RealFleet


class CountingFleet(RealFleet):
    def worker_command(self, name, concurrency, queues):
        usual = super().worker_command(name, concurrency, queues)
        return [sys.executable, "-m", __name__, str(self.folder), *usual[usual.index("worker") :]]

    def counted(self, op):
        """How often each step has been `run` or `prove`d."""
        return Counter((self.folder / op).read_text().split())

    def forget_counts(self):
        for op in ("run", "prove"):
            (self.folder / op).write_text("")


if __name__ == "__main__":
    from verbfleet.interfaces.cli.main import main
    from verbfleet.sandbox.process import SandboxProcess

    folder, ask = Path(sys.argv.pop(1)), SandboxProcess.ask

    def counting(child, request, *rest):
        for op in filter(request.header.get, ("run", "prove")):
            with (folder / op).open("a") as tally:
                tally.write(request.header["step"]["step_id"] + "\n")
        return ask(child, request, *rest)

    SandboxProcess.ask = counting
    main()
