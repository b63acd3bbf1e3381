"""Prints results as Markdown, and keeps count of the goals that were missed."""

from collections.abc import Iterable, Sequence


class Report:
    def __init__(self) -> None:
        self.goals: list[list[str]] = []

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [f"| {' | '.join(row)} |" for row in [headers, *rows]]
        print("\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:], ""]), flush=True)

    def note(self, text: str) -> None:
        print(f"{text}\n", flush=True)

    def at_least(self, what: str, measured: float, goal: float) -> None:
        self.goals.append(
            [what, f"{measured:.2f}", f"at least {goal:g}", "yes" if measured >= goal else "NO"]
        )

    def at_most(self, what: str, measured: float, goal: float) -> None:
        self.goals.append([what, f"{measured:.2f}", f"at most {goal:g}", "yes" if measured <= goal else "NO"])

    def close(self) -> None:
        self.table(["", "Measured", "Goal", "Met"], self.goals)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def mebibytes(count: int) -> str:
    return f"{count >> 20:,} MiB"
