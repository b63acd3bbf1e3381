"""A Prefect flow whose tasks are cached by their inputs and source, on its temporary local server."""

import os
from pathlib import Path

from benchmarks.contenders import Triage, steps

REST_SECONDS = 2
"""Between runs, and not timed. A server still recording the last run makes the next sleep and retry."""


def start(folder: Path) -> Triage:
    os.environ["PREFECT_HOME"] = str(folder)  # Read when Prefect is imported.
    from prefect import flow, task
    from prefect.cache_policies import INPUTS, TASK_SOURCE

    tasks = steps.chain(task(cache_policy=INPUTS + TASK_SOURCE, persist_result=True))

    @flow
    def triage(events: Path, owners: Path, bias: float) -> str:
        return tasks(events.read_text(), owners.read_text(), bias)

    return triage
