"""The times of a cron expression in a time zone, as whole seconds since 1970."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
LOOK_BACK_SECONDS = 100 * 365 * 86_400


class Cron:
    """When the clocks change, a time of day that they skip runs as they jump, and one that they repeat runs
    the first time. An expression with `*` in its hour or minute follows elapsed time instead.
    """

    def __init__(self, expression: str, zone: str) -> None:
        self.zone = _zone(zone)
        fields = ALIASES.get(expression.strip().lower(), expression).split()
        try:
            parsed = CronSim(" ".join(fields), datetime(2000, 1, 1))
            self.description = parsed.explain()
            if next(parsed, None) is None:
                raise CronSimError("It names no day that exists")
        except (CronSimError, TypeError, ValueError, AssertionError) as error:
            why = str(error) if isinstance(error, CronSimError) else "Bad field"
            raise Refusal(
                f"{clip(expression, 80)!r} is not a cron expression: {why.lower()}. "
                "Give minute, hour, day, month and weekday, as in '30 2 * * *'",
                code="cron_invalid",
            ) from None
        # The library takes no care over the clock changes when it is given seconds, so they are added here.
        self._minutes, self._seconds = " ".join(fields[-5:]), sorted(parsed.seconds)

    def after(self, moment: float) -> Iterator[int]:
        for minute in CronSim(self._minutes, self.local(moment - 60)):
            for second in self._seconds:
                # From inside a repeated hour, the library also gives times of its first pass.
                if (tick := int(minute.timestamp()) + second) > moment:
                    yield (moment := tick)

    def next(self, moment: float) -> int:
        return next(self.after(moment))

    def between(self, first: float, last: float) -> Iterator[int]:
        """Both ends count."""
        return takewhile(lambda tick: tick <= last, self.after(first - 0.5))

    def latest(self, moment: float, count: int, since: float | None = None) -> list[int]:
        """The last few ticks up to `moment`. They are sought forwards: backwards, the library cannot get past
        a skipped hour.
        """
        earliest, span = moment - LOOK_BACK_SECONDS if since is None else since, 60
        while True:
            found = list(self.between(max(moment - span, earliest), moment))
            if len(found) >= count or moment - span <= earliest:
                return found[-count:]
            span *= 4

    def previous(self, tick: int) -> int:
        return self.latest(tick - 1, 1)[0]

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.zone)

    def read(self, text: str, *, end_of_day: bool = False) -> int:
        """A day or a moment in ISO 8601, which is in this zone unless it has an offset."""
        try:
            if len(text) <= len("2026-03-01"):
                day = date.fromisoformat(text) + timedelta(days=end_of_day)
                return int(datetime.combine(day, time(), self.zone).timestamp()) - end_of_day
            moment = datetime.fromisoformat(text)
            return int(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp())
        except (ValueError, OverflowError):
            raise Refusal(
                f"{clip(text, 80)!r} is neither a day, as in 2026-03-01, nor a moment, as in 2026-03-01T02:30"
            ) from None


@cache
def zone_names() -> list[str]:
    """Without `localtime`, which would differ from worker to worker."""
    return sorted(available_timezones() - {"localtime", "Factory"})


def _zone(name: str) -> ZoneInfo:
    if name in zone_names():
        return ZoneInfo(name)
    typed = name.lower().replace(" ", "_")
    by_city = (zone for zone in zone_names() if typed in (zone.lower(), zone.lower().rpartition("/")[2]))
    meant = next(by_city, None) or closest(clip(name, 80), zone_names())
    hint = f"did you mean {meant!r}?" if meant else "name one such as Europe/Berlin"
    raise Refusal(f"there is no time zone {clip(name, 80)!r}; {hint}", code="time_zone_invalid")
