"""The scope's connections."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from verbfleet.interfaces.api.dependencies import Service, json_of
from verbfleet.interfaces.api.openapi import takes
from verbfleet.schemas.connections import Connection, NewConnection

router = APIRouter(prefix="/v1/connections", tags=["connections"])


@router.get("")
def list_connections(service: Service) -> list[Connection]:
    """What this scope's requests can name as a `$source`, or write to. None holds a secret."""
    return service.connections()


@router.post("", openapi_extra=takes(NewConnection.model_json_schema()))
async def add_connection(request: Request, service: Service) -> Connection:
    """Add or replace one, within the allowed hosts, folders and variables. Needs the role `owner`."""
    new = NewConnection.parse(await json_of(request), "the connection")
    return await run_in_threadpool(service.add_connection, new)


@router.delete("/{connection}")
def remove_connection(connection: str, service: Service) -> Connection:
    """Needs the role `owner`. What it leads to is not touched."""
    return service.remove_connection(connection)
