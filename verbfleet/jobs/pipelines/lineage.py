"""The fleet's OpenLineage endpoint. `lineage_events.py` needs the extra, and is loaded only if one is set."""

from importlib.util import find_spec

import httpx

from verbfleet.connectors.hosts import AllowedHosts, Entry, endpoint
from verbfleet.errors import Misconfigured, Refusal
from verbfleet.settings import Settings
from verbfleet.store.store import Store

USUAL_PATH = "/api/v1/lineage"


class LineageEndpoint:
    def __init__(self, store: Store, settings: Settings) -> None:
        try:
            host, port, _ = endpoint(settings.openlineage_url or "")
        except Refusal:
            raise Misconfigured(
                f"VERBFLEET_OPENLINEAGE_URL must be like http://HOST:PORT{USUAL_PATH}"
            ) from None
        if find_spec("openlineage") is None:
            raise Misconfigured("VERBFLEET_OPENLINEAGE_URL is set: pip install 'verbfleet[openlineage]'")
        url, key = httpx.URL(settings.openlineage_url or ""), settings.openlineage_key
        if url.userinfo:
            raise Misconfigured(
                "VERBFLEET_OPENLINEAGE_URL holds a user; set VERBFLEET_OPENLINEAGE_KEY instead"
            )
        self.url = str(url.copy_with(path=USUAL_PATH) if url.path == "/" else url)
        self.headers = {"Authorization": f"Bearer {key.get_secret_value().strip()}"} if key else {}
        # The operator named this host, which is all that the rule on hosts asks.
        self.allowed = AllowedHosts((Entry(host.removesuffix("."), port),))
        self._store = store

    def events_of(self, job_id: str) -> list[str]:
        """A job's run events as JSON, in the order to send them."""
        from verbfleet.jobs.pipelines.lineage_events import run_events

        job = self._store.jobs.get(job_id)
        return [] if job is None else run_events(job, self._store)
