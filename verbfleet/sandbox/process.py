"""The worker's handle on one sandbox process. Every wait on it watches the clock and its memory."""

import contextlib
import fcntl
import importlib.util
import io
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import psutil

from verbfleet.errors import Crashed, Refusal, VerbfleetError
from verbfleet.sandbox import confine, kernel, wire
from verbfleet.sandbox.confine import ENVIRONMENT, LIBRARIES
from verbfleet.sandbox.pack_code import PackCode
from verbfleet.sandbox.wire import Frame
from verbfleet.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from verbfleet.settings import Settings

TICK_SECONDS = 0.05
PIPE_BYTES = 1 << 20
MAX_THREADS = 4096

Pulse = Callable[[], None]
Service = Literal["data.executor", "sandbox.function_server"]
"""The module that answers a child's requests."""


@dataclass(frozen=True)
class Limits:
    memory_bytes: int
    output_bytes: int
    threads: int | None = None
    allow_unconfined_code: bool = False
    output_bound: str = "VERBFLEET_SANDBOX_OUTPUT_BYTES"
    """Where `output_bytes` comes from, for the refusal."""
    disk_bytes: int = 1 << 30
    packs: tuple[PackCode, ...] = ()
    """The code that a child may read, besides verbfleet's own and its libraries."""

    @classmethod
    def of(cls, settings: "Settings") -> "Limits":
        sizes = settings.sandbox_memory_bytes, settings.sandbox_output_bytes
        return cls(
            *sizes,
            settings.sandbox_threads,
            settings.allow_unconfined_code,
            disk_bytes=settings.sandbox_disk_bytes,
        )


class NodeFailure(Refusal):
    """The child could not do what was asked. The caller knows which step or input that concerns."""

    def __init__(self, reply: dict[str, Any]) -> None:
        code = {"gate": "gate_failed", "query": "query_invalid"}.get(str(reply["failure"]), "step_failed")
        super().__init__(safe_text(reply.get("message"), 4000), code=code)
        self.subject = str(reply.get("subject"))
        self.details = {key: reply[key] for key in ("line", "column") if type(reply.get(key)) is int}
        """Where in a query the fault is, and its `suggestion`."""
        if reply.get("suggestion"):
            self.details["suggestion"] = safe_text(reply["suggestion"], 200)


def safe_text(said: object, limit: int) -> str:
    """Something that node code said, which may be of any type or length, or not be valid Unicode."""
    return str(said)[:limit].encode(errors="replace").decode()


class _Source(io.RawIOBase):
    """Lets a `BufferedReader` fill a large payload in place."""

    def __init__(self, read_into: Callable[[memoryview], int]) -> None:
        self._read_into = read_into

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._read_into(buffer)


class SandboxProcess:
    def __init__(
        self,
        limits: Limits,
        service: Service = "data.executor",
        hash_seed: int | None = None,
        workspace: Workspace | None = None,
    ) -> None:
        """Starts the process without waiting for it to be ready."""
        self.limits = limits
        self.workspace = workspace
        self.reusable = True
        self.peak_bytes = 0
        self._level: str | None = None
        self._pulse: Pulse = lambda: None
        self._next_tick = 0.0
        self._process = _spawn(limits, service, hash_seed, workspace)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin.fileno(), self._process.stdout.fileno()
        self._reader = io.BufferedReader(_Source(self._read_into), 1 << 16)
        for pipe in (self._requests, self._replies):
            os.set_blocking(pipe, False)
            with contextlib.suppress(AttributeError, OSError):  # Only Linux can widen a pipe.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    @property
    def pid(self) -> int:
        return self._process.pid

    def serve(self, pulse: Pulse) -> None:
        """Wait until the child is ready. From now on every wait calls `pulse`, which may raise to end it."""
        self._pulse = pulse
        if self._level is None:
            self._level = str(self._receive(0).header["level"])

    @property
    def level(self) -> str:
        assert self._level is not None
        return self._level

    def ask(self, request: Frame, on_part: Callable[[Frame], None] | None = None) -> Frame:
        reusable, self.reusable = self.reusable, False  # Until the whole reply has been read.
        for piece in wire.encode(request):
            self._write(piece)
        allowance = self.limits.output_bytes
        while "part" in (reply := self._receive(allowance)).header and on_part:
            allowance -= sum(map(len, reply.payloads))
            on_part(reply)
        failure = reply.header.get("failure")
        self.reusable = reusable and failure in (None, "data", "gate", "query")
        if failure == "memory":
            raise self._out_of_memory()
        if failure == "disk":
            raise self._out_of_disk()
        if failure:
            raise NodeFailure(reply.header)
        return reply

    def close(self) -> None:
        self.reusable = False
        self._process.kill()
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            if pipe:
                pipe.close()
        if self.workspace:
            self._process.wait()
            self.workspace.remove()

    def _receive(self, allowance: int) -> Frame:
        try:
            return wire.decode(self._reader.read, allowance)
        except wire.Oversized:
            limit = f"{self.limits.output_bytes >> 20:,} MiB ({self.limits.output_bound})"
            raise Refusal(f"the output is larger than {limit}", code="output_limit_exceeded") from None
        except (ValueError, RecursionError):
            raise Refusal("the sandbox sent a reply that makes no sense", code="sandbox_fault") from None

    def _read_into(self, buffer: memoryview) -> int:
        self._await(self._replies, select.POLLIN)
        if not (size := os.readv(self._replies, [buffer])):
            raise self._death()
        return size

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._requests, rest) :]
            except BlockingIOError:
                self._await(self._requests, select.POLLOUT)
            except BrokenPipeError:
                raise self._death() from None

    def _await(self, pipe: int, event: int) -> None:
        poller = select.poll()
        poller.register(pipe, event)
        while True:
            ready = poller.poll(TICK_SECONDS * 1000)
            if (now := time.monotonic()) >= self._next_tick:
                self._next_tick = now + TICK_SECONDS / 2
                self._pulse()
                self._watch_size()
            if ready:
                return

    def _watch_size(self) -> None:
        if self.workspace and self.workspace.written_bytes() > self.limits.disk_bytes:
            raise self._out_of_disk()
        # Resident memory, because a limit on address space would stop honest Polars work.
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            resident = process.memory_info().rss
            self.peak_bytes = max(self.peak_bytes, resident)
            if resident > self.limits.memory_bytes:
                raise self._out_of_memory()
            if process.num_threads() > MAX_THREADS:
                raise Refusal(
                    f"the sandbox started over {MAX_THREADS:,} threads", code="thread_limit_exceeded"
                )

    def _out_of_memory(self) -> Refusal:
        limit = f"{self.limits.memory_bytes >> 20:,} MiB (VERBFLEET_SANDBOX_MEMORY_BYTES)"
        return Refusal(f"the sandbox needed more memory than {limit}", code="memory_limit_exceeded")

    def _out_of_disk(self) -> Refusal:
        limit = f"{self.limits.disk_bytes >> 20:,} MiB (VERBFLEET_SANDBOX_DISK_BYTES)"
        return Refusal(f"the sandbox needed more disk space than {limit}", code="disk_limit_exceeded")

    def _death(self) -> VerbfleetError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        status = self._process.wait()
        cause = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        assert self._process.stderr
        said = self._process.stderr.read().decode(errors="replace").strip() if self._level is None else ""
        return Crashed(f"the sandbox {cause}" + (f" while starting: {said.splitlines()[-1]}" if said else ""))


def _spawn(
    limits: Limits, service: Service, hash_seed: int | None, workspace: Workspace | None
) -> "subprocess.Popen[bytes]":
    """The kernel's parent-death signal follows the *thread* that forked, so one stays with each child."""
    options = {"parent": os.getpid(), "libraries": _library_folders(), "service": service}
    options["packs"] = [path for pack in limits.packs for path in (pack.root, *pack.libraries)]
    options["disk_bytes"] = limits.disk_bytes if workspace else None
    threads = limits.threads or os.environ.get("POLARS_MAX_THREADS")
    environment = {**ENVIRONMENT, **({"POLARS_MAX_THREADS": str(threads)} if threads else {})}
    isolation = ["-I"]
    if hash_seed is not None:  # The same isolation, but for reading this environment.
        isolation, environment["PYTHONHASHSEED"] = ["-s", "-P"], str(hash_seed)
    boot = Path(__file__).with_name("boot.py")
    command = [sys.executable, "-S", *isolation, str(boot), json.dumps(options)]
    # No process of the same user may now read this one's memory or environment.
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    started: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=environment,
                cwd=workspace.path if workspace else "/",
                start_new_session=True,
            )
        except OSError as error:
            started.set_exception(Crashed(f"the sandbox could not be started: {error}"))
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=keep, name="sandbox-keeper", daemon=True).start()
    return started.result()


@cache
def readable_folder_of(path: Path) -> Path | None:
    """The folder that holds `path` and that a sandbox can read, if there is one."""
    code, system = confine.readable_paths([Path(folder) for folder in _library_folders()])
    return next((root for root in code + system if path.resolve().is_relative_to(root.resolve())), None)


def _library_folders() -> list[str]:
    """Where the worker finds the child's libraries. With the standard library, they are the child's path."""
    specs = map(importlib.util.find_spec, LIBRARIES)
    modules = (Path(spec.origin) for spec in specs if spec and spec.origin)
    return sorted({str(path.parents[path.name == "__init__.py"]) for path in modules})
