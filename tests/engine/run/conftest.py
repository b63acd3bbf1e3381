"""Runs plans with the sandbox's real executor in this process, where every call of a node can be counted."""

import json
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from verbfleet.data.executor import Executor
from verbfleet.engine.cache.steps import PrivateCache
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.driver import Run
from verbfleet.sandbox.process import Limits, NodeFailure
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.recipe import Recipe
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs

NODES = {contract.function_name: node_id for node_id, contract in builtin_catalog().items()}


class InspectableCache(PrivateCache):
    @property
    def items(self):
        return self._items


class Lab:
    level, workspace, limits = "process", None, Limits(0, 0)

    def __init__(self, home):
        self.settings = Settings(home=home)
        self.blobs = open_blobs(self.settings)
        self.cache = InspectableCache()
        self.catalog = builtin_catalog()

    def run(self, document, inputs, *, scope="default", cached=True, prove=True):
        self.calls, self.requests, self.rendered = Counter(), [], []
        context = RunContext(scope, "lab", self.settings, self, self.blobs, lambda: None, lambda _: None)
        plan = compile_recipe(Recipe.read(document), self.catalog)
        run = Run(
            context, plan, bind_entries(plan, inputs), cache=self.cache if cached else None, prove=prove
        )
        run.outputs = run.execute()
        return run

    @contextmanager
    def child(self, pulse, foreign_code=False, files_of=None):
        self._executor = Executor(lambda frame: self._on_part(frame))
        yield self

    def ask(self, request, on_part=None):
        self._on_part = on_part
        self.requests.append(request.header["op"])
        if request.header["op"] == "render":
            self.rendered += request.header["port_types"]
        sys.setprofile(self._count if request.header["op"] == "step" else None)
        try:
            reply = self._executor.answer(Frame(json.loads(json.dumps(request.header)), request.payloads))
        finally:
            sys.setprofile(None)
        if "failure" in reply.header:
            raise NodeFailure(reply.header)
        return Frame(json.loads(json.dumps(reply.header)), reply.payloads)

    def _count(self, frame, event, _):
        code = frame.f_code
        is_node = code.co_filename.startswith("emitted") or "/verbfleet/data/nodes/" in code.co_filename
        if event == "call" and is_node and code.co_name in NODES:
            self.calls[NODES[code.co_name]] += 1


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
