"""A batch's manifest and a tuning's ranking, for a person at a terminal."""

from collections import Counter
from typing import Any

from verbfleet.interfaces.cli.terminal import out, plain, say, table
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job

SHOWN_CASES = 20
SHOWN_VARIANTS = 10


def show_batch(job: Job, manifest: JsonObject) -> None:
    """A line each, never folded, so that an id can be copied. Failures come last, where they are seen."""
    done = [case for case in manifest["cases"] if not case["error"]]
    failed = [case for case in manifest["cases"] if case["error"]]
    for case in done[:SHOWN_CASES]:
        say(plain("done  ", "green"), plain(case["job_id"], "dim"), case["name"])
    _more(len(done) - SHOWN_CASES, "done")
    for case in failed[:SHOWN_CASES]:
        say(
            plain("failed", "bold red"),
            plain(case["job_id"], "dim"),
            f"{case['name']}: {case['error']['message']}",
        )
    _more(len(failed) - SHOWN_CASES, "failed")
    say(f"{manifest['succeeded']:,} of {manifest['total']:,} cases succeeded.")


def show_tuning(job: Job, tuning: JsonObject) -> None:
    rounds = (
        [r["round"], r["variants"], r["best_score"], f"{r['decision']}: {r['reason']}"]
        for r in tuning["rounds"]
    )
    figures = ["round", "variants", "best"]
    out.print(table([*figures, ""], rounds, right=figures))
    out.print()
    _show_ranking(tuning)
    failed = Counter(variant["error"]["message"] for variant in tuning["ranking"] if variant["error"])
    for message, count in failed.most_common(SHOWN_VARIANTS):
        say(plain(f"no score for {count:,}", "red"), message)
    _more(len(failed) - SHOWN_VARIANTS, "reasons")
    if tuning["improved"]:
        gain = f"{tuning['best_score']}, against the baseline's {tuning['baseline_score']}"
        say(plain("best  ", "dim"), f"{_settings(tuning['ranking'][0])} scores {gain}")
    else:
        say("No variant scores better than the baseline.")
    say(plain("recipe", "dim"), tuning["best_recipe_ref"])


def _show_ranking(tuning: JsonObject) -> None:
    scored = [variant for variant in tuning["ranking"] if not variant["error"]]
    shown = [variant for variant in scored if variant["rank"] <= SHOWN_VARIANTS or variant["baseline"]]
    params, metrics = list(scored[0]["params"]), list(tuning["weights"])

    def row(variant: JsonObject) -> list[Any]:
        rank = plain(f"baseline {variant['rank']}", "bold") if variant["baseline"] else variant["rank"]
        values = [
            *(variant["params"][name] for name in params),
            *(variant["metrics"][name] for name in metrics),
        ]
        return [rank, variant["score"], *values]

    headers = ["rank", "score", *_shortened([*params, *metrics])]
    out.print(table(headers, map(row, shown), right=headers))
    _more(len(scored) - len(shown), "scored")
    out.print()


def _shortened(names: list[str]) -> list[str]:
    endings = [name.rpartition(".")[2] for name in names]
    return [end if endings.count(end) == 1 else name for name, end in zip(names, endings, strict=True)]


def _settings(variant: JsonObject) -> str:
    return " ".join(f"{name}={plain(value)}" for name, value in variant["params"].items())


def _more(count: int, what: str) -> None:
    if count > 0:
        say(plain(f"… and {count:,} more {what}; --json lists them all", "dim"))
