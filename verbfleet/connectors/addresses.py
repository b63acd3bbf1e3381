"""A connection's URL: its one stored form, and where it may lead."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from verbfleet.connectors.hosts import AllowedHosts, HostNotAllowed, endpoint
from verbfleet.errors import Forbidden, Refusal
from verbfleet.schemas.connections import NewConnection
from verbfleet.settings import Settings
from verbfleet.store.database.engines import database_url

KINDS = {
    **dict.fromkeys(("postgresql", "postgres"), "postgresql"),
    **dict.fromkeys(("https", "http"), "http"),
    **dict.fromkeys(("file", ""), "folder"),
    "sqlite": "sqlite",
    "s3": "s3",
}
FORBIDDEN = "connection_forbidden"
SQLITE = "sqlite:///"
POSTGRESQL_PORT = 5432
RESTRICTED_OPTIONS = ("sslmode", "application_name", "connect_timeout", "options", "target_session_attrs")
"""The rest of libpq's options name another host, or one of the worker's files."""


class S3Address(NamedTuple):
    bucket: str
    prefix: str
    """Empty, or with a closing slash."""
    key_id: str | None
    endpoint: str | None
    region: str | None

    @classmethod
    def of(cls, url: str) -> "S3Address":
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        prefix = f"{parts.path.strip('/')}/".lstrip("/")
        key_id = unquote(parts.username or "") or None
        return cls(parts.hostname or "", prefix, key_id, options.get("endpoint"), options.get("region"))

    def holds(self, bucket: str, key: str) -> bool:
        return bucket == self.bucket and key.startswith(self.prefix)


def kind_of(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    if kind := KINDS.get(scheme if separator else ""):
        return kind
    raise _invalid("must begin with postgresql://, sqlite:///, s3:// or https://, or be a folder")


def stored_form(new: NewConnection) -> NewConnection:
    """With a path made absolute. No refusal quotes the URL, which may hold a password by mistake."""
    kind = kind_of(new.url)
    if new.header and not (kind == "http" and new.password_env):
        raise Refusal("`header` (--header) is for an HTTP connection that has a `password_env`")
    if kind in ("sqlite", "folder"):
        if new.password_env:
            raise Refusal(f"a {kind} connection takes no password")
        if kind == "sqlite" and not re.fullmatch(f"{SQLITE}(?!:memory:$).+", new.url):
            raise _invalid("must have the form sqlite:///relative.db or sqlite:////absolute.db")
        if re.search(r"(?i)\bpassword\s*=", new.url):
            raise _holds_a_secret()
        path = os.path.abspath(local_path(new.url).expanduser())  # noqa: PTH100
        return new.model_copy(update={"url": SQLITE + path if kind == "sqlite" else path})
    parts = _split(new.url)
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if parts.password is not None or any(re.search("password|secret|scram", name) for name in options):
        raise _holds_a_secret()
    if kind == "http":
        endpoint(new.url)
        if parts.query:
            raise _invalid("may have no query: give that in each path, and a token with --password-env")
    elif kind == "s3":
        is_plain = re.fullmatch(r"[\w.-]+", parts.hostname or "") and ".." not in parts.path.split("/")
        if not is_plain or options.keys() - {"endpoint", "region"}:
            raise _invalid("must have the form s3://[KEY_ID@]bucket/prefix[?endpoint=URL&region=NAME]")
        if bool(parts.username) != bool(new.password_env):
            raise _invalid("needs its key's id (s3://KEY_ID@bucket) and --password-env together, or neither")
        if "endpoint" in options and endpoint(options["endpoint"]) and "@" in options["endpoint"]:
            raise _holds_a_secret()
        if not re.fullmatch(r"[a-z0-9-]*", options.get("region", "")):
            raise _invalid("has a region that is not like eu-west-1")
    return new


def local_path(url: str) -> Path:
    return Path(url.removeprefix(SQLITE).removeprefix("file://"))


class Reach:
    """Where a scope's connections may lead, by this process's settings."""

    def __init__(self, settings: Settings, scope: str) -> None:
        self._settings = settings
        self._scope = scope
        self.hosts = AllowedHosts.parse(settings.allowed_hosts)
        self._database = database_url(settings)
        blobs = settings.blob_url or str(settings.home / "blobs")
        self._own_bucket = S3Address.of(blobs) if blobs.startswith("s3://") else None
        own = [settings.home, settings.work_path, settings.signing_key]
        own += [] if self._own_bucket else [local_path(blobs)]
        if self._database.drivername == "sqlite":
            own += [Path(f"{self._database.database}{end}") for end in ("", "-wal", "-shm", "-journal")]
        self._own_paths = [path.expanduser().resolve() for path in own if path]

    def require(self, connection: NewConnection, *, restricted: bool) -> None:
        """When it is added, and again at each use, since links and settings change."""
        kind, url = kind_of(connection.url), connection.url
        if restricted:
            self._require_allowed(connection, kind)
        if kind in ("sqlite", "folder"):
            is_own = self.is_own_file(local_path(url).resolve())
        elif kind == "s3":
            is_own = self.is_own_object(*S3Address.of(url)[:2])
        else:
            is_own = kind == "postgresql" and self._is_own_database(urlsplit(url))
        if is_own:
            raise leads_into_the_fleet(connection.name)

    def is_own_file(self, resolved: Path) -> bool:
        return any(resolved.is_relative_to(path) for path in self._own_paths)

    def is_own_object(self, bucket: str, key: str) -> bool:
        return self._own_bucket is not None and self._own_bucket.holds(bucket, key)

    def _is_own_database(self, parts: SplitResult) -> bool:
        """By its name alone. Under another, it is found out on connecting."""
        own = self._database
        theirs = (parts.hostname, parts.port or POSTGRESQL_PORT, unquote(parts.path[1:]))
        return theirs == (own.host, own.port or POSTGRESQL_PORT, own.database)

    def _require_allowed(self, connection: NewConnection, kind: str) -> None:
        url, variable = connection.url, connection.password_env
        patterns = self._listed(self._settings.allowed_variables)
        if variable and (
            variable.upper().startswith("VERBFLEET_") or not any(fnmatchcase(variable, p) for p in patterns)
        ):
            raise _not_allowed(f"the variable {variable}", "VERBFLEET_ALLOWED_VARIABLES")
        folders = self._listed(self._settings.allowed_folders)
        if kind in ("sqlite", "folder"):
            roots = (Path(folder).expanduser().resolve() for folder in folders if "://" not in folder)
            if not any(local_path(url).resolve().is_relative_to(root) for root in roots):
                raise _not_allowed("that path", "VERBFLEET_ALLOWED_FOLDERS")
        elif kind == "s3":
            address = S3Address.of(url)
            prefixes = (S3Address.of(folder) for folder in folders if folder.startswith("s3://"))
            if not address.key_id and not any(prefix.holds(*address[:2]) for prefix in prefixes):
                what = "using the workers' own credentials for that bucket and prefix"
                raise _not_allowed(what, "VERBFLEET_ALLOWED_FOLDERS")
            if address.endpoint:
                self._require_listed(*endpoint(address.endpoint)[:2])
        elif kind == "http":
            self._require_listed(*endpoint(url)[:2])
        else:
            parts = urlsplit(url)
            options = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
            if others := options.difference(RESTRICTED_OPTIONS):
                raise Forbidden(f"only an operator may set the option {min(others)!r}", code=FORBIDDEN)
            if not (parts.username and parts.path[1:] and re.fullmatch(r"[\w.:-]+", parts.hostname or "")):
                raise _invalid("must have the form postgresql://user@host/database")
            self._require_listed(parts.hostname or "", parts.port or POSTGRESQL_PORT)

    def _require_listed(self, host: str, port: int) -> None:
        """A public host must be listed too: the connection could otherwise send it any allowed variable."""
        if not self.hosts.lists(host, port):
            raise HostNotAllowed(f"{host} is not allowed; an operator can list it in VERBFLEET_ALLOWED_HOSTS")

    def _listed(self, setting: str) -> list[str]:
        return [item.strip().replace("{scope}", self._scope) for item in setting.split(",") if item.strip()]


def leads_into_the_fleet(name: str) -> Forbidden:
    message = f"the connection {name!r} may not lead into the fleet's own database, home or blobs"
    return Forbidden(message, code=FORBIDDEN)


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise _invalid("has a host or port that cannot be read; a password belongs in a variable") from None
    if (
        "#" in url
        or parts.netloc.count("@") > 1
        or (parts.scheme.startswith("postgres") and "@" in parts.path)
    ):
        raise _invalid("must spell # as %23, and an @ that does not end the user's name as %40")
    return parts


def _invalid(why: str) -> Refusal:
    return Refusal(f"the connection's URL {why}", code="url_invalid")


def _holds_a_secret() -> Refusal:
    return _invalid("may hold no secret. Put it in a variable, and name that: --password-env NAME")


def _not_allowed(what: str, setting: str) -> Forbidden:
    return Forbidden(f"{what} is not allowed; an operator can list it in {setting}", code=FORBIDDEN)
