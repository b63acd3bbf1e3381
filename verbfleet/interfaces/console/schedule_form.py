"""A schedule as a form: common times without cron, and a file or a connection for each input."""

import json
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from starlette.datastructures import FormData, UploadFile

from verbfleet.engine.compiler.entries import input_names, ports_named
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.errors import Refusal
from verbfleet.interfaces.client.client import format_of
from verbfleet.interfaces.console.rendering import pretty
from verbfleet.interfaces.console.visit import Visit, text_of
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, parse_json
from verbfleet.schemas.connections import DATABASE_KINDS, is_source
from verbfleet.schemas.inputs import RunInputs
from verbfleet.schemas.published import bare_recipe
from verbfleet.schemas.recipe import Recipe
from verbfleet.schemas.schedules import Schedule

REPEATS = {
    "hourly": ("Every hour", "{minute} * * * *"),
    "daily": ("Every day", "{minute} {hour} * * *"),
    "weekdays": ("Monday to Friday", "{minute} {hour} * * 1-5"),
    "weekly": ("Every Monday", "{minute} {hour} * * 1"),
    "monthly": ("On the first of each month", "{minute} {hour} 1 * *"),
}


@dataclass
class ScheduleForm:
    """Each text is a field of the same name."""

    name: str = ""
    recipe: str = ""
    """A published recipe to run. Without one, `verb` and `rest` are the whole request."""
    verb: str = "run-recipe"
    repeat: str = "daily"
    time: str = "06:00"
    cron: str = ""
    tz: str = ""
    missed: str = "latest"
    overlap: str = "wait"
    rest: str = ""
    """The other fields of the request, as JSON."""
    inputs: JsonObject = field(default_factory=dict)
    personal_data: bool = False

    @classmethod
    def of(cls, schedule: Schedule, published: list[str]) -> "ScheduleForm":
        form = cls(schedule.name, "", schedule.verb, "cron", cron=schedule.cron, tz=schedule.tz)
        form.missed, form.overlap, rest = schedule.missed, schedule.overlap, dict(schedule.request)
        if found := re.match(r"(\d\d?) (\d\d?|\*) ", schedule.cron):
            for repeat, (_, pattern) in REPEATS.items():
                if pattern.format(minute=found[1], hour=found[2]) == schedule.cron and form.repeat == "cron":
                    form.repeat, form.time = repeat, f"{found[2].strip('*'):0>2}:{found[1]:0>2}"
        named = str(rest.get("recipe")).partition("@")[0] in published
        if schedule.verb == "run-recipe" and named and not isinstance(rest.get("inputs"), str):
            form.recipe = rest.pop("recipe")
            form.take_inputs(rest.pop("inputs", None))
        form.rest = pretty(rest) if rest else ""
        return form

    def take_inputs(self, inputs: Any) -> None:
        if isinstance(inputs, dict):
            given = RunInputs.read(inputs)
            self.inputs, self.personal_data = given.inputs, given.contains_personal_data

    def ports(self, visit: Visit) -> dict[str, str]:
        """The type of each of the recipe's inputs, under the name that it has a value by, if any."""
        if not self.recipe:
            return {}
        document = visit.service.pipelines.library.recipe(self.recipe).document
        plan = compile_recipe(Recipe.read(bare_recipe(document)), visit.catalog)
        given = {port.name: key for key in self.inputs for port in ports_named(plan, key)}
        ports = {key: ports_named(plan, key)[0].port_type for key in given.values()}
        return ports | {name: p.port_type for name, p in input_names(plan).items() if p.name not in given}

    def read(self, visit: Visit, posted: FormData) -> None:
        """Files are stored at once, so that a fault in another field does not lose them."""
        for each in fields(self):
            if each.type is str:
                setattr(self, each.name, text_of(posted, each.name).strip())
        self.take_inputs(parse_json(text_of(posted, "inputs") or "{}", "the form's inputs"))
        self.personal_data = "personal_data" in posted
        given = {port: self._input(visit, posted, port, kind) for port, kind in self.ports(visit).items()}
        self.inputs = {port: value for port, value in given.items() if value is not None}

    def schedule(self) -> JsonObject:
        request = parse_json(self.rest or "{}", "the request")
        if not isinstance(request, dict):
            raise Refusal("the request must be one JSON object")
        if self.recipe:
            spelled_out = {"inputs": self.inputs, "synthetic": False, "contains_personal_data": True}
            request = {
                "recipe": self.recipe,
                "inputs": spelled_out if self.personal_data else self.inputs,
            } | request
        plain = {key: getattr(self, key) for key in ("name", "verb", "missed", "overlap")}
        return plain | {"request": request, "cron": self._cron(), "tz": self.tz or "UTC"}

    @property
    def inputs_text(self) -> str:
        return json.dumps(self.inputs)

    def label(self, port: str) -> str:
        value = self.inputs.get(port)
        if value is None or is_source(value):
            return "no file yet"
        return clip(str((isinstance(value, dict) and value.get("name")) or "the file that it last had"), 60)

    def source(self, port: str) -> tuple[str, str]:
        """The connection that feeds a port, and the query or path."""
        value = self.inputs.get(port, {})
        return (
            (value["$source"], value.get("query") or value.get("path", "")) if is_source(value) else ("", "")
        )

    def _input(self, visit: Visit, posted: FormData, port: str, kind: str) -> Any:
        upload, before = posted.get(f"file:{port}"), self.inputs.get(port)
        if connection := text_of(posted, f"source:{port}"):
            kinds = {each.name: each.kind for each in visit.service.connections()}
            key = "query" if kinds.get(connection) in DATABASE_KINDS else "path"
            kept = self.inputs[port] if self.source(port)[0] == connection else {}
            return {**kept, "$source": connection, key: text_of(posted, f"from:{port}").strip()}
        if isinstance(upload, UploadFile) and upload.filename:
            pin = visit.service.upload(upload.file, dataset=kind in ("dataset", "file"))
            return {
                "$blob": pin,
                "format": format_of(Path(upload.filename)),
                "name": clip(upload.filename, 120),
            }
        return None if is_source(before) else before

    def _cron(self) -> str:
        if self.repeat not in REPEATS:
            return self.cron
        if not (found := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", self.time)):
            raise Refusal("give the time of day as hours and minutes, such as 02:30")
        return REPEATS[self.repeat][1].format(hour=int(found[1]), minute=int(found[2]))
