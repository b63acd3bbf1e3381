"""One tool's process. It makes each call that is pickled to its standard input, and answers with its time."""

import importlib
import os
import pickle
import sys
import time

from benchmarks.contenders import Work


def main(tool: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the tool prints must stay out of the answers.
    module, work = importlib.import_module(f"benchmarks.contenders.with_{tool}"), Work()
    while sys.stdin.buffer.peek(1):
        method, arguments = pickle.load(sys.stdin.buffer)
        started, value = time.perf_counter(), None
        if method == "start":
            work.close()
            work = getattr(module, arguments[0])(*arguments[1:])
        else:
            value = getattr(work, method)(*arguments)
        pickle.dump((time.perf_counter() - started, value), answers)
        answers.flush()
    work.close()


if __name__ == "__main__":
    main(sys.argv[1])
