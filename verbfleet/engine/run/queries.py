"""Has the sandbox parse queries, and remembers what it found by their digests."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from verbfleet.engine.cache.base import Cache
from verbfleet.engine.cache.keys import query_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.workspace_files import database_options
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject

MOST_REMEMBERED = 1024
_remembered: OrderedDict[str, JsonObject] = OrderedDict()


@dataclass(frozen=True)
class QueryParser:
    context: RunContext
    cache: Cache | None = None

    def __call__(self, texts: Sequence[str]) -> dict[str, JsonObject]:
        context = self.context
        cache = StepCache(self.cache, context.scope, context.settings.lease_seconds) if self.cache else None
        keys = {text: query_key(context.scope, text) for text in texts}
        found = {text: _remembered.get(key) for text, key in keys.items()}
        if cache and (unknown := [text for text in found if not found[text]]):
            found |= zip(unknown, cache.read([keys[text] for text in unknown]), strict=True)
        if unknown := [text for text in found if not found[text]]:
            with context.sandbox.child(context.pulse, files_of=context.scope) as child:
                request = {
                    "op": "read_queries",
                    "texts": unknown,
                    "database": database_options(context.settings, child),
                }
                parsed: dict[str, JsonObject] = dict(
                    zip(unknown, child.ask(Frame(request)).header["found"], strict=True)
                )
            found |= parsed
            if cache:
                cache.write({keys[text]: query for text, query in parsed.items()})
        queries = {text: query for text, query in found.items() if query}
        _remembered.update((keys[text], query) for text, query in queries.items())
        while len(_remembered) > MOST_REMEMBERED:
            _remembered.popitem(last=False)
        return queries
