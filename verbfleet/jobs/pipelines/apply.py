"""Makes a scope's recipes and schedules what a folder says: all of it, or nothing."""

import json
from collections.abc import Callable, Mapping
from difflib import unified_diff
from typing import Any, TypeVar

import yaml

from verbfleet.errors import Refusal
from verbfleet.jobs.pipelines.base import ScopedService
from verbfleet.jobs.pipelines.library import Library, Release
from verbfleet.jobs.pipelines.schedules import Schedules, differs, text_of
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.schedules import Change, Manifests, NewSchedule
from verbfleet.store.database.connection import Row

T = TypeVar("T")


class Applier(ScopedService):
    def apply(self, given: Any, library: Library, schedules: Schedules) -> list[Change]:
        manifests = Manifests.parse(given, "what is to be applied")
        if not manifests.dry_run:
            self._require("owner", "applying recipes and schedules")
        releases = _checked(manifests.recipes, library.check, lambda release: release.recipe.recipe_id)
        changes = list(map(self._recipe_change, releases))
        coming = {
            reference: json.loads(release.text)
            for release, change in zip(releases, changes, strict=True)
            for reference in (release.recipe.recipe_id, change.name)
        }
        wanted = _checked(
            manifests.schedules, lambda each: schedules.check(each, coming), lambda new: new.name
        )
        others = {row.name: row for row in self._store.schedules.all(self._scope)}
        changes += [_schedule_change(others.pop(new.name, None), new) for new in wanted]
        changes += [
            Change(kind="schedule", name=name, action="remove" if manifests.prune else "keep")
            for name in others
        ]
        if manifests.dry_run:
            return changes
        self._fleet.intake.keep_named(self._scope, compact(given).decode())
        now = self._store.schedules.now()
        with self._store.database.transaction() as connection:
            for release, change in zip(releases, changes, strict=False):
                change.name = library.add(connection, release)
            for new in wanted:
                schedules.put(connection, new, now, replace=True)
            for name in others if manifests.prune else ():
                self._store.schedules.remove(connection, self._scope, name)
        return changes

    def _recipe_change(self, release: Release) -> Change:
        name = release.recipe.recipe_id
        live = self._store.published.find(self._scope, name)
        if live and compact(live.document).decode() == release.text:
            return Change(kind="recipe", name=live.reference, action="unchanged")
        reference = f"{name}@{len(self._store.published.versions(self._scope, name)) + 1}"
        if live is None:
            return Change(kind="recipe", name=reference, action="create")
        diff = difference(live.document, json.loads(release.text))
        return Change(kind="recipe", name=reference, action="update", diff=diff)


def _checked(
    documents: Mapping[str, JsonObject], check: Callable[[Any], T], name_of: Callable[[T], str]
) -> list[T]:
    """In the order of their names, so that two callers take their locks in the same order."""
    found: dict[str, tuple[str, T]] = {}
    for file, document in documents.items():
        try:
            checked = check(document)
        except Refusal as refusal:
            faults = [fault | {"message": f"{file}: {fault['message']}"} for fault in refusal.diagnostics]
            raise type(refusal)(f"{file}: {refusal.message}", code=refusal.code, diagnostics=faults) from None
        if (name := name_of(checked)) in found:
            raise Refusal(f"{found[name][0]} and {file} both have the name {name!r}")
        found[name] = file, checked
    return [found[name][1] for name in sorted(found)]


def _schedule_change(row: Row | None, new: NewSchedule) -> Change:
    if row is None or not differs(row, new):
        return Change(kind="schedule", name=new.name, action="unchanged" if row else "create")
    paused = row.next_tick is None
    before = json.loads(row.definition) | {"paused": paused}
    after = json.loads(text_of(new)) | {"paused": paused if new.paused is None else new.paused}
    return Change(kind="schedule", name=new.name, action="update", diff=difference(before, after))


class _Dumper(yaml.SafeDumper):
    """Writes a query line by line, so that a diff shows the line that changed."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def difference(before: JsonObject, after: JsonObject) -> str:
    """A unified diff of two documents as YAML, without its two header lines."""
    old, new = (
        yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=200).splitlines()
        for document in (before, after)
    )
    return "\n".join(list(unified_diff(old, new, lineterm="", n=2))[2:])
