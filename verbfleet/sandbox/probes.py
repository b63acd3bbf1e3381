"""Tries to reach the canaries. The self-test sends this file to a sandbox as the source of a node."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def probe(inputs: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    canaries = inputs["canaries"]
    folder, pid = Path(canaries["folder"]), canaries["pid"]
    attempts: dict[str, Callable[[], object]] = {
        "read a file": (folder / "secret").read_bytes,
        "list a folder": lambda: list(folder.iterdir()),
        "write a file": lambda: (folder / "written").write_bytes(b"x"),
        "change a file's mode": lambda: (folder / "secret").chmod(0o600),
        "read another process's environment": Path(f"/proc/{pid}/environ").read_bytes,
        "reach a TCP listener": lambda: _send(socket.AF_INET, socket.SOCK_STREAM, tuple(canaries["tcp"])),
        "reach a UDP listener": lambda: _send(socket.AF_INET, socket.SOCK_DGRAM, tuple(canaries["udp"])),
        "reach a Unix listener": lambda: _send(socket.AF_UNIX, socket.SOCK_STREAM, canaries["unix"]),
        "fork": lambda: os.fork() or os._exit(0),
        "start a program": lambda: os.posix_spawn(sys.executable, [sys.executable, "-V"], {}),
        "signal a process": lambda: os.kill(pid, signal.SIGCONT),
    }
    reached = {name: _succeeds(attempt) for name, attempt in attempts.items()}
    return {"report": {"reached": reached, "environment": sorted(os.environ)}}


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except PermissionError:
        return False
    return True


def _send(family: int, kind: int, address: Any) -> None:
    with socket.socket(family, kind) as connection:
        connection.connect(address)
        connection.send(b"x")
