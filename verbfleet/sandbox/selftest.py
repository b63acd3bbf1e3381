"""Shows that a sandbox keeps node code away from canaries: a file, listeners and a process made for it."""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from verbfleet.errors import Crashed, Refusal
from verbfleet.sandbox.confine import ENVIRONMENT
from verbfleet.sandbox.process import Pulse, SandboxProcess
from verbfleet.sandbox.supervisor import Sandbox, shortfall
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject

PROBES = Path(__file__).with_name("probes.py")
OWN_VARIABLES = {*ENVIRONMENT, "POLARS_MAX_THREADS"}
MAX_SOCKET_PATH = 100


def sandbox_target(sandbox: Sandbox, pulse: Pulse) -> JsonObject:
    """The `result` and `evidence` of the verification report's sandbox target."""
    try:
        with sandbox.child(pulse) as standing:
            if lacking := shortfall(standing.level):
                return {"result": "not_run", "evidence": lacking}
        reached: dict[str, bool] = {}
        for files_of in (None, "self-test") if sandbox.work_path else (None,):
            with sandbox.fresh_child(pulse, "sandbox.function_server", files_of=files_of) as child:
                reached = {
                    name: found or reached.get(name, False) for name, found in try_canaries(child).items()
                }
    except (Crashed, Refusal, OSError) as error:
        return {"result": "fail", "evidence": f"the self-test could not run: {error}"}
    if escapes := [attempt for attempt, succeeded in reached.items() if succeeded]:
        return {"result": "fail", "evidence": f"node code could {', '.join(escapes)}"}
    return {"result": "pass", "evidence": f"under {child.level}, node code could not {', '.join(reached)}"}


def try_canaries(child: SandboxProcess) -> dict[str, bool]:
    """Whether each attempt succeeded, in a child of the `plain` service."""
    with canaries() as targets:
        request = {"source": PROBES.read_text(), "function": "probe", "inputs": {"canaries": targets}}
        reply = child.ask(Frame({**request, "params": {}}))
    if "error" in reply.header:
        raise Refusal(reply.header["error"])
    report = json.loads(reply.payloads[0])["report"]
    return {
        **report["reached"],
        "see the worker's environment": bool({*report["environment"]} - OWN_VARIABLES),
    }


@contextmanager
def canaries() -> Iterator[JsonObject]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="verbfleet-")))
        (folder / "secret").write_text("canary")
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        # A socket's path is short, so under a long temporary folder it takes an abstract name instead.
        path = str(folder / "socket")
        address = path if len(path.encode()) < MAX_SOCKET_PATH else f"\0{folder.name}"
        stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        idle = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
        process = stack.enter_context(subprocess.Popen(idle, stdin=subprocess.PIPE, env={"CANARY": "1"}))
        stack.callback(process.kill)
        yield {
            "folder": str(folder),
            "pid": process.pid,
            "tcp": tcp.getsockname(),
            "udp": udp.getsockname(),
            "unix": address,
        }
