"""Schedules, and applying a folder of them and their recipes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from verbfleet.interfaces.api.dependencies import Limited, Parameters, Service, json_of
from verbfleet.interfaces.api.openapi import takes
from verbfleet.schemas.schedules import Backfill, Backfilled, Change, Manifests, NewSchedule, Schedule, Tick

router = APIRouter(prefix="/v1", tags=["schedules"])


class Adding(Parameters):
    replace: bool = False
    """Replace a different schedule of the same name."""


@router.get("/schedules")
def list_schedules(service: Service) -> list[Schedule]:
    return service.pipelines.schedules.all()


@router.post("/schedules", openapi_extra=takes(NewSchedule.model_json_schema()))
async def add_schedule(request: Request, service: Service, query: Annotated[Adding, Query()]) -> Schedule:
    """Have a request sent at each tick. Adding the same schedule again changes nothing. For owners."""
    return await run_in_threadpool(
        service.pipelines.schedules.add, await json_of(request), replace=query.replace
    )


@router.get("/schedules/{schedule}")
def get_schedule(schedule: str, service: Service) -> Schedule:
    return service.pipelines.schedules.get(schedule)


@router.get("/schedules/{schedule}/ticks")
def list_ticks(schedule: str, service: Service, query: Annotated[Limited, Query()]) -> list[Tick]:
    """What became of its latest ticks, newest first."""
    return service.pipelines.schedules.ticks(schedule, query.limit)


@router.post("/schedules/{schedule}/pause")
def pause_schedule(schedule: str, service: Service) -> Schedule:
    """For owners."""
    return service.pipelines.schedules.pause(schedule)


@router.post("/schedules/{schedule}/resume")
def resume_schedule(schedule: str, service: Service) -> Schedule:
    """For owners."""
    return service.pipelines.schedules.resume(schedule)


@router.post("/schedules/{schedule}/backfill", openapi_extra=takes(Backfill.model_json_schema()))
async def backfill_schedule(request: Request, schedule: str, service: Service) -> Backfilled:
    """Queue the past ticks of a range that have not succeeded. For owners."""
    return await run_in_threadpool(service.pipelines.schedules.backfill, schedule, await json_of(request))


@router.delete("/schedules/{schedule}")
def remove_schedule(schedule: str, service: Service) -> Schedule:
    """Its jobs stay. For owners."""
    return service.pipelines.schedules.remove(schedule)


@router.post("/apply", openapi_extra=takes(Manifests.model_json_schema()))
async def apply(request: Request, service: Service) -> list[Change]:
    """Publish these recipes and set these schedules: all, or none. For owners, unless it is a dry run."""
    return await run_in_threadpool(service.pipelines.apply, await json_of(request))
