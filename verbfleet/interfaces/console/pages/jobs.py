"""The list of jobs, under the fleet's status."""

from datetime import UTC, date, datetime, time, tzinfo
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from verbfleet.errors import Refusal
from verbfleet.interfaces.console.visit import SignedIn
from verbfleet.schemas.base import clip
from verbfleet.schemas.job import JobFilter, State

PAGE = 30

router = APIRouter()


class Listing(BaseModel):
    """The list's address. A form sends its empty fields too."""

    state: State | Literal[""] = ""
    q: str = ""
    by: str = ""
    verb: str = ""
    label: str = ""
    parent: str = ""
    since: date | Literal[""] = ""
    until: date | Literal[""] = ""
    zone: str = ""
    """The browser's time zone, in which the days begin and end."""
    cursor: str = ""

    def wanted(self) -> JobFilter:
        """To a reader a blocked job has failed, and is not done."""
        name, _, value = self.label.partition("=")
        return JobFilter(
            state=None if self.state == "failed" else self.state or None,
            failed={"failed": True, "done": False}.get(self.state),
            search=self.q.strip() or None,
            actor=self.by.strip() or None,
            verb=self.verb or None,
            labels={name: value} if name else None,
            parent_id=self.parent or None,
            since=datetime.combine(self.since, time.min, self._zone()) if self.since else None,
            until=datetime.combine(self.until, time.max, self._zone()) if self.until else None,
        )

    def _zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.zone) if self.zone else UTC
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise Refusal(f"there is no time zone {clip(self.zone, 80)!r}") from None


@router.get("/")
def job_list(visit: SignedIn, listing: Annotated[Listing, Query()]) -> Response:
    service, wanted = visit.service, listing.wanted()
    is_filtered = any(value is not None for value in wanted.values())
    # Unasked for, the children of one batch would bury every other job.
    found = service.jobs(limit=PAGE, cursor=listing.cursor or None, with_children=is_filtered, **wanted)
    steps = [step.status for job in found.jobs for step in job.steps if step.status in ("run", "reused")]
    return visit.page(
        "jobs.html",
        found=found,
        subject=visit.subject,
        filters=listing.model_dump(exclude={"cursor"}),
        is_filtered=is_filtered,
        cursor=listing.cursor,
        states=get_args(State),
        verbs=sorted([*visit.fleet.verbs.builtin, *visit.fleet.verbs.of_packs()]),
        workers=visit.fleet.store.workers.alive() if visit.fleet.settings.broker_url else None,
        queued=service.count_queued(),
        reuse=(steps.count("reused"), len(steps)),
    )
