"""What a batch of 200 cases costs beside one of 20, with recorded answers, against the example's shop."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from verbfleet import Client

from case_planner.cli.example import FILES
from case_planner.example.shop import Shop

SIZES = (20, 200)
RUNS = 3
MAX_RATIO = 12


def plan(folder: Path, size: int) -> tuple[float, float, float]:
    """Seconds for the whole command, its seconds of CPU, and seconds for the same command again."""
    for number in range(size):
        shutil.copytree(FILES / "answers/full-refund", folder / f"answers/case-{number}")
        shutil.copy(FILES / "cases/full-refund.md", folder / f"case-{number}.md")
    shutil.copy(FILES / "answers/knowledge-build.json", folder / "answers")
    command = [Path(sys.executable).with_name("case-planner"), "plan", *sorted(folder.glob("case-*.md"))]
    command += ["--tools", FILES / "tools.yaml", "--requirements", FILES / "requirements.md"]
    command += ["--answers", "answers", "--out", "out"]

    def timed() -> tuple[float, float]:
        started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used

    with Shop(folder / "shop.db", 0) as shop:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        with Client(home=folder / ".verbfleet") as client:
            client.add_connection("shop", f"sqlite:///{shop.database}", writable=True)
            client.add_connection("shop_api", f"http://127.0.0.1:{shop.server_port}", writable=True)
        first, again = timed(), timed()
        shop.shutdown()
    assert len(list(folder.glob("out/*/manifest.json"))) == size
    return *first, again[0]


def main() -> None:
    if given := [name for name in os.environ if name.startswith("VERBFLEET_")]:
        sys.exit(f"The benchmark measures the defaults; unset {', '.join(given)}.")
    runs: dict[int, list[tuple[float, float, float]]] = {size: [] for size in SIZES}
    for size in SIZES * RUNS:
        with tempfile.TemporaryDirectory() as folder:
            runs[size].append(plan(Path(folder), size))
    small, large = ([statistics.median(each) for each in zip(*runs[size], strict=True)] for size in SIZES)
    print(f"{os.cpu_count()} cores, the median of {RUNS} runs\n")
    print("| Cases | First plan | Its CPU time | Planning again |\n|---|---|---|---|")
    for size, row in zip(SIZES, (small, large), strict=True):
        print(f"| {size} | {' | '.join(f'{seconds:.1f} s' for seconds in row)} |")
    ratios = [b / a for a, b in zip(small, large, strict=True)]
    print(f"| Ratio | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |")
    if max(ratios) > MAX_RATIO:
        sys.exit(f"Ten times the cases cost more than {MAX_RATIO} times as much.")


if __name__ == "__main__":
    main()
