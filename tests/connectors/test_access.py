"""Who may add which connection, what a token can reach through one, and where no secret appears."""

import json
import logging

import pytest

from tests.support.api import ServeThread
from tests.support.connections import UserDatabase, copy, query, source, write
from tests.support.servers import Postgres, eventually, shared
from verbfleet import Client, Refusal
from verbfleet.connectors.addresses import Reach, stored_form
from verbfleet.jobs.fleet import Fleet
from verbfleet.schemas.connections import NewConnection
from verbfleet.settings import Settings
from verbfleet.store.maintenance.backup import back_up

SECRET = "correct-horse-7"
ALLOWING = Settings(
    allowed_hosts="db:5432,api.example",
    allowed_folders="/data/{scope},s3://lake/{scope}",
    allowed_variables="SECRET_{scope},VERBFLEET_*",
    database_url="postgresql://fleet@db/fleet",
    blob_url="s3://lake/acme/blobs",
)


def verdict(url, variable=None, *, restricted=True):
    """A pure check: nothing is looked up or sent."""
    try:
        new = stored_form(NewConnection(name="c", url=url, password_env=variable))
        Reach(ALLOWING, "acme").require(new, restricted=restricted)
    except Refusal as refusal:
        assert SECRET not in refusal.message
        return refusal.message
    return "allowed"


@pytest.mark.parametrize(
    ("url", "variable", "expected"),
    [
        ("postgresql://app@db/shop?sslmode=require", "SECRET_acme", "allowed"),
        ("postgresql://app@db/shop", "SECRET_other", "VERBFLEET_ALLOWED_VARIABLES"),
        ("postgresql://app@db/shop", "VERBFLEET_DATABASE_URL", "VERBFLEET_ALLOWED_VARIABLES"),
        ("postgresql://app@db:5433/shop", None, "VERBFLEET_ALLOWED_HOSTS"),
        ("postgresql://app@db/shop?host=other", None, "only an operator may set the option 'host'"),
        ("postgresql://app@db,other/shop", None, "must have the form"),
        ("postgresql:///shop", None, "must have the form"),
        ("postgresql://app@db/fleet", None, "fleet's own"),
        (f"postgresql://app:{SECRET}@db/shop", None, "may hold no secret"),
        (f"postgresql://app:a/{SECRET}@db/shop", None, "a password belongs in a variable"),
        (f"postgresql://app@db/shop?password={SECRET}", None, "may hold no secret"),
        (f"host=db password={SECRET}", None, "may hold no secret"),
        ("https://api.example/v1", "SECRET_acme", "allowed"),
        ("https://other.example/", "SECRET_acme", "VERBFLEET_ALLOWED_HOSTS"),
        (f"https://api.example/a.csv?token={SECRET}", None, "may have no query"),
        ("/data/acme/in", None, "allowed"),
        ("/data/acme/../other", None, "VERBFLEET_ALLOWED_FOLDERS"),
        ("sqlite:////data/acme2/a.db", None, "VERBFLEET_ALLOWED_FOLDERS"),
        ("s3://lake/acme/in", None, "allowed"),
        ("s3://lake/acme2", None, "VERBFLEET_ALLOWED_FOLDERS"),
        ("s3://lake/acme/../other", None, "must have the form"),
        ("s3://lake/acme/blobs/blobs", None, "fleet's own"),
        ("s3://KEY@theirs/in", "SECRET_acme", "allowed"),
        ("s3://KEY@theirs/in?endpoint=https://other.example", "SECRET_acme", "VERBFLEET_ALLOWED_HOSTS"),
        ("mysql://app@db/shop", None, "must begin with"),
    ],
)
def test_what_an_owner_may_add(url, variable, expected):
    assert expected in verdict(url, variable)


def test_an_operator_may_add_anything_but_the_fleets_own():
    assert verdict("postgresql:///shop?host=/run/postgresql", "ANY", restricted=False) == "allowed"
    assert "fleet's own" in verdict("postgresql://other@db:5432/fleet", restricted=False)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    settings = Settings(
        home=folder / "home",
        database_url=shared(Postgres).new_database(),
        allowed_hosts="127.0.0.1,localhost",
        allowed_folders=f"{folder}/{{scope}}",
        allowed_variables="SHOP_*",
    )
    with ServeThread(Fleet(settings)) as found:
        found.folder = folder
        found.client = lambda role, scope: Client(url=found.url, token=found.token(role, scope))
        yield found


def test_a_submit_token_uses_its_own_scopes_connections_and_nothing_else(server, tmp_path):
    shop = UserDatabase("postgresql", tmp_path)
    shop("create table t as select 1 as n")
    for name in ("acme/in/a.csv", "acme/private.csv"):
        (server.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (server.folder / name).write_text("n\n1\n")
    with (
        server.client("owner", "acme") as owner,
        server.client("submit", "acme") as submit,
        server.client("owner", "other") as stranger,
    ):
        owner.add_connection("view", shop.url)
        owner.add_connection("shop", shop.url, writable=True)
        owner.add_connection("in", server.folder / "acme/in")
        assert submit.run(query(), source("view", "table t"), write=[write("shop", "copied")]).succeeded
        refused = [
            submit.run(query(), {"t": {"$source": "in", "path": "../private.csv"}}),
            submit.run(query(), {"t": {"$source": "in", "path": "a.csv", "url": str(server.folder)}}),
            submit.run(query(), source("shop", "delete from t returning n")),
            copy(submit, "select 2 as n", write("view", "t")),
            copy(submit, "select 2 as n", write("in", "a.csv", "replace")),
            stranger.run(query(), source("view", "table t")),
            copy(stranger, "select 2 as n", write("shop", "t")),
        ]
        assert [job.error.code for job in refused] == [
            "connection_forbidden",
            "execution_input_invalid",
            "statement_failed",
            *["connection_read_only"] * 2,
            *["connection_not_found"] * 2,
        ]
        assert shop("table t") == shop("table copied") == [(1,)] and stranger.connections() == []
        with pytest.raises(Refusal, match="needs the role owner"):
            submit.add_connection("view", shop.url, writable=True)
        with pytest.raises(Refusal, match="VERBFLEET_ALLOWED_FOLDERS"):
            stranger.add_connection("in", server.folder / "acme/in")

        (server.folder / "acme/in").rename(server.folder / "moved")
        (server.folder / "acme/in").symlink_to(server.folder / "moved")
        job = submit.run(query(), {"t": {"$source": "in", "path": "a.csv"}})
        assert job.error.code == "connection_forbidden"
        owner.erase_scope("acme")
        assert owner.connections() == []


def test_the_fleets_database_is_refused_under_any_name(server):
    with server.client("owner", "alias") as owner:
        owner.add_connection("own", server.fleet.settings.database_url.replace("127.0.0.1", "localhost"))
        assert "fleet's own" in owner.run(query(), source("own", "table tokens")).error.message


def test_a_wrong_password_is_named_and_no_secret_is_kept_or_shown(server, tmp_path, monkeypatch, caplog):
    postgres, shop = shared(Postgres), UserDatabase("postgresql", tmp_path)
    shop(f"create role guarded login password '{SECRET}'")
    rules = postgres.folder / "data/pg_hba.conf"
    rules.write_text(f"host all guarded 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    since = shop("select pg_conf_load_time()")
    shop("select pg_reload_conf()")
    eventually(lambda: shop("select pg_conf_load_time()") != since)
    caplog.set_level(logging.DEBUG)
    with server.client("owner", "guarded") as owner:
        url, jobs = shop.url.replace("verbfleet@", "guarded@"), []
        owner.add_connection("shop", url, password_env="SHOP_PASSWORD")
        for password, text in [("", "select 1"), (f"not-{SECRET}", "select 1"), (SECRET, "table absent")]:
            monkeypatch.setenv("SHOP_PASSWORD", password)
            jobs.append(owner.run(query(), source("shop", text)))
        jobs.append(owner.run(query(), source("shop", "select 1")))
        monkeypatch.setenv("PGPASSWORD", SECRET)
        owner.add_connection("borrowed", url)
        assert owner.run(query(), source("borrowed", "select 1")).error.code == "connection_denied"
        shown = [each.to_json() for each in (*jobs, *owner.connections())]

    assert [job.error and job.error.message for job in jobs] == [
        "connection 'shop': its secret is in the variable SHOP_PASSWORD, which is not set where the job runs",
        "input 't': connection 'shop': the server refused: "
        'password authentication failed for user "guarded"',
        "input 't': connection 'shop': relation \"absent\" does not exist",
        None,
    ]
    back_up(server.fleet.settings, tmp_path / "backup")
    assert SECRET not in json.dumps(shown) + caplog.text
    assert SECRET.encode() not in (tmp_path / "backup/verbfleet.db").read_bytes()
