"""The child's side of trying a function on plain JSON values. It loads no Polars, so it starts quickly.

The child is never told what a test expects: it reports what happened, and the worker judges that.
"""

import json
import traceback
from io import BufferedReader
from typing import Any, BinaryIO

from verbfleet.sandbox import wire
from verbfleet.sandbox.wire import Frame


def call(source: str, function: str, inputs: Any, params: Any) -> Frame:
    """The reply's header has the `error`, or else whether the call `mutated` its arguments."""
    before = repr([inputs, params])
    namespace: dict[str, Any] = {"__name__": function}
    try:
        exec(compile(source, function, "exec"), namespace)
        returned = namespace[function](inputs, params)
    except MemoryError:
        return Frame({"failure": "memory"})
    except BaseException as error:
        lines = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_globals is namespace]
        where = f" (line {lines[-1]})" if lines else ""
        return Frame({"error": f"{type(error).__name__}: {str(error)[:500]}{where}"})
    try:
        body = json.dumps(returned, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        return Frame({"error": f"what it returned is not JSON: {error}"})
    return Frame({"mutated": repr([inputs, params]) != before}, [body])


def serve(requests: BufferedReader, replies: BinaryIO, level: str) -> None:
    reply = Frame({"level": level})
    while True:
        replies.writelines(wire.encode(reply))
        replies.flush()
        if not requests.peek(1):
            return
        reply = call(**wire.decode(requests.read).header)
