"""The API as an ASGI application."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI

from verbfleet.interfaces.api.access import Authenticator
from verbfleet.interfaces.api.guard import OriginGuard
from verbfleet.interfaces.api.metrics import RequestMetrics, registry_for
from verbfleet.interfaces.api.openapi import document_of, with_pack_verbs
from verbfleet.interfaces.api.problems import handle_errors
from verbfleet.interfaces.api.routes import (
    connections,
    erasure,
    health,
    jobs,
    mcp,
    nodes,
    outputs,
    packs,
    receipts,
    recipes,
    schedules,
    stored,
    verbs,
    webhooks,
)
from verbfleet.interfaces.api.waiting import Waiters
from verbfleet.jobs.fleet import Fleet


def create_app(fleet: Fleet) -> FastAPI:
    """Mounted applications share `app.state.authenticator` and `app.state.waiters`."""
    app = FastAPI(
        title="verbfleet",
        summary="Run data recipes on sandboxed workers that reuse steps and keep a receipt of each run.",
        version=version("verbfleet"),
        docs_url=None,  # FastAPI's pages load their scripts from another site.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.authenticator = Authenticator(fleet)
    app.state.waiters = Waiters(fleet)
    app.state.metrics = registry_for(fleet)
    app.include_router(mcp.router_for(fleet))
    app.include_router(verbs.router_for(fleet.verbs.builtin.values()))
    for routes in (
        jobs,
        erasure,
        outputs,
        receipts,
        stored,
        nodes,
        packs,
        connections,
        recipes,
        schedules,
        webhooks,
        health,
    ):
        app.include_router(routes.router)
    builtin = cache(lambda: document_of(app, fleet.verbs.builtin.values()))
    app.openapi = lambda: with_pack_verbs(builtin(), fleet.verbs.of_packs().values())  # type: ignore[method-assign]
    handle_errors(app)
    app.add_middleware(OriginGuard, authenticator=app.state.authenticator)
    app.add_middleware(RequestMetrics, registry=app.state.metrics)
    return app
