"""OpenTelemetry traces: a span for each attempt at a job, under the caller's span, and one for each step.

Spans hold ids, names and outcomes, and never a job's data. Nothing is imported unless tracing is on.
"""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from verbfleet.errors import Misconfigured
from verbfleet.schemas.job import StepReport

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class Trace:
    """The steps of one attempt. With no tracer, every method does nothing."""

    def __init__(self, tracer: Any = None, span: Any = None) -> None:
        self._tracer = tracer
        self._span = span
        self._marks = [("", time.time_ns())]

    def mark(self, label: str) -> None:
        """A run reports each step that it is about to compute, so that step lasts until the next report."""
        if self._tracer:
            self._marks.append((label, time.time_ns()))

    def add_run_steps(self, steps: Sequence[StepReport]) -> None:
        if not self._tracer:
            return
        ends = [at for _, at in self._marks[1:]] + [time.time_ns()]
        times = {label: (at, end) for (label, at), end in zip(self._marks, ends, strict=True)}
        end = self._marks[0][1]
        for step in steps:
            if step.status != "not_run":
                start, end = times.get(step.step_id, (end, end))
                self._add(step.step_id, start, end, {"node": step.node_id, "status": step.status})

    def add_entry(self, name: str, kind: str, state: str, seconds: float) -> None:
        if self._tracer:
            now = time.time_ns()
            self._add(name, now - round(seconds * 1e9), now, {"kind": kind, "status": state})

    def end(self, ending: Mapping[str, str | None]) -> None:
        if self._span:
            self._span.set_attributes(_attributes(ending))
            if ending.get("code"):
                _set_error(self._span, ending["code"])

    def _add(self, name: str, start: int, end: int, attributes: dict[str, str]) -> None:
        span = self._tracer.start_span(name, start_time=start, attributes=_attributes(attributes))
        if attributes["status"] == "failed":
            _set_error(span, None)
        span.end(end)


@contextmanager
def traced(verb: str, traceparent: str | None, attributes: Mapping[str, Any]) -> Iterator[Trace]:
    tracer = _tracer()
    if tracer is None:
        yield Trace()
        return
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    parent = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""})
    quiet = {"record_exception": False, "set_status_on_exception": False}  # An error's text may quote a cell.
    with tracer.start_as_current_span(
        verb, parent, SpanKind.CONSUMER, _attributes(attributes), **quiet
    ) as span:
        yield Trace(tracer, span)


def require_exporter() -> None:
    if any(map(os.environ.get, _ENDPOINTS)):
        try:
            import opentelemetry.exporter.otlp.proto.http.trace_exporter  # noqa: F401
        except ImportError:
            raise Misconfigured(
                "an OTLP endpoint is set, and traces need an extra: pip install 'verbfleet[otel]'"
            ) from None


def flush() -> None:
    if _own_provider.cache_info().currsize and (provider := _own_provider()):
        provider.force_flush(2000)


def _tracer() -> Any:
    """The program's own provider if it has set one up, or else ours if an endpoint is set."""
    if "opentelemetry.sdk.trace" in sys.modules:
        from opentelemetry import trace

        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return trace.get_tracer("verbfleet")
    if any(map(os.environ.get, _ENDPOINTS)) and (provider := _own_provider()):
        return provider.get_tracer("verbfleet")
    return None


@cache
def _own_provider() -> Any:
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:  # A program with no broker may have the variable for its own sake.
        return None
    name = os.environ.get("OTEL_SERVICE_NAME", "verbfleet")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def _attributes(values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"verbfleet.{name}": value for name, value in values.items() if value is not None}


def _set_error(span: Any, code: str | None) -> None:
    from opentelemetry.trace import StatusCode

    span.set_status(StatusCode.ERROR, code)
