"""Jobs that run many others: a tuning's ranking, and a batch's cases."""

from typing import Any

from verbfleet.interfaces.console.plot import plot_ranking
from verbfleet.interfaces.console.visit import Visit
from verbfleet.schemas.job import Job


def tuning_view(_: Visit, job: Job) -> dict[str, Any] | None:
    return job.result and {"tuning": job.result, "plot": plot_ranking(job.result["ranking"])}


def batch_view(_: Visit, job: Job) -> dict[str, Any] | None:
    """Failed cases come first, since they are what needs a look."""
    return job.result and {"cases": sorted(job.result["cases"], key=lambda case: case["error"] is None)}
