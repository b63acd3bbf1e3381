"""Times the README's command on the sample requirement, each time in a new folder with nothing cached."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOAL_SECONDS = 30
RUNS = 3


def timed(folder: str, sample: Path) -> float:
    command = [
        Path(sys.executable).with_name("design-bridge"),
        "run",
        "--requirement",
        sample,
        "--out",
        "room",
    ]
    env = {name: value for name, value in os.environ.items() if not name.startswith("VERBFLEET_")}
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    for name in ("floor_plan.png", "perspective.png", "index.html"):
        assert Path(folder, "room", name).stat().st_size > 10_000, name
    return seconds


def main() -> int:
    times = []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else RUNS):
        with tempfile.TemporaryDirectory() as folder:
            times.append(timed(folder, Path(__file__).absolute().parent / "examples/requirement.json"))
    print(f"{os.cpu_count()} cores: median {statistics.median(times):.1f} s, slowest {max(times):.1f} s")
    print(f"Under {GOAL_SECONDS} s: {'yes' if max(times) < GOAL_SECONDS else 'NO'}")
    return max(times) >= GOAL_SECONDS


if __name__ == "__main__":
    sys.exit(main())
