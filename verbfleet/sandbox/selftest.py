"""Shows that a sandbox keeps node code away from what the worker holds."""

import psutil

from verbfleet.sandbox.child import Pulse
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.canonical import JsonObject


def sandbox_target(sandbox: Sandbox, pulse: Pulse) -> JsonObject:
    """The `result` and `evidence` of the verification report's sandbox target."""
    with sandbox.child(pulse) as child:
        inherited = set(psutil.Process(child.pid).environ()) - {"LC_ALL", "POLARS_MAX_THREADS"}
    if inherited:
        return {"result": "fail", "evidence": f"the child inherited {', '.join(sorted(inherited))}"}
    return {"result": "pass", "evidence": "the child runs in a process of its own, with an empty environment"}
