"""The W3C Trace Context header, which ties a job's spans to its caller's."""

import re
import sys

_TRACEPARENT = re.compile(r"00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def valid_traceparent(header: object) -> str | None:
    """The standard asks that a malformed header be ignored."""
    return header if isinstance(header, str) and _TRACEPARENT.fullmatch(header) else None


def current_traceparent() -> str | None:
    """That of the running span, in a program that uses OpenTelemetry."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers.get("traceparent")
