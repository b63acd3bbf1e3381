"""Folders, buckets and web addresses as sources and sinks."""

import gzip
import io

import polars as pl
import pytest

from tests.support.connections import copy, query, write
from tests.support.servers import S3, shared
from verbfleet import Refusal
from verbfleet.connectors.files import folder


class Folder:
    def __init__(self, root):
        self.root = root
        self.url = str(root / "lake")

    def put(self, name, data):
        (path := self.root / "lake" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def files(self):
        top = self.root / "lake"
        return {str(p.relative_to(top)): p.read_bytes() for p in sorted(top.rglob("*")) if p.is_file()}


class Bucket:
    def __init__(self, server):
        import boto3

        self.name = server.new_bucket().split("/")[2]
        self.url, self.s3 = f"s3://{self.name}/lake", boto3.client("s3")

    def put(self, name, data):
        key = name.removeprefix("../") if name.startswith("../") else f"lake/{name}"
        self.s3.put_object(Bucket=self.name, Key=key, Body=data)

    def files(self):
        assert not self.s3.list_multipart_uploads(Bucket=self.name).get("Uploads")
        keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket=self.name).get("Contents", ())]
        return {key[5:]: self.s3.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys}


@pytest.fixture(params=["folder", "s3"])
def lake(request, client, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "SETTLED_SECONDS", -1)
    if request.param == "s3":
        for name, value in shared(S3).env.items():
            monkeypatch.setenv(name, value)
    found = Bucket(shared(S3)) if request.param == "s3" else Folder(tmp_path)
    client.add_connection("lake", found.url, writable=True)
    return found


def read(client, path, connection="lake", **options):
    return client.run(query(), {"t": {"$source": connection, "path": path}}, **options)


def numbers(client, job):
    assert job.succeeded, job.error
    return client.to_polars(job)["n"].to_list()


def test_which_files_a_path_names(client, lake):
    names = ["e/1.csv", "e/2.csv.gz", "e/[1].csv", "e/deep/4.csv", "e/_SUCCESS", "e/.tmp/6.csv", "e2/7.csv"]
    for number, name in enumerate(names, 1):
        data = b"n\n%d\n" % number
        lake.put(name, gzip.compress(data) if name.endswith(".gz") else data)
    paths = {
        "e/*.csv": [1, 3],
        "e/[1].csv": [3],
        "e": [1, 2, 3, 4],
        "e*/**/[47].csv": [4, 7],
        "./e/deep/": [4],
    }
    assert {path: numbers(client, read(client, path)) for path in paths} == paths
    for path, why in (("e/*.parquet", "no file matches 'e/*.parquet'"), ("e/9.csv", "no file at 'e/9.csv'")):
        error = read(client, path).error
        assert error.code == "source_not_found" and why in error.message and "'lake'" in error.message


def test_only_new_and_changed_files_are_fetched(client, lake):
    def fetched(**options):
        job = read(client, "*.csv", **options)
        return job.details["sources"][0]["fetched"], numbers(client, job)

    lake.put("a.csv", b"n\n1\n")
    lake.put("b.csv", b"n\n2\n")
    assert [fetched(), fetched()] == [(2, [1, 2]), (0, [1, 2])]
    lake.put("b.csv", b"n\n3\n")
    lake.put("c.csv", b"n\n4\n")
    assert [fetched(), fetched(use_cache=False)] == [(2, [1, 3, 4]), (3, [1, 3, 4])]


def test_a_file_that_has_just_changed_is_not_remembered(client, tmp_path):
    Folder(tmp_path).put("a.csv", b"n\n1\n")
    client.add_connection("lake", tmp_path / "lake")
    assert [read(client, "a.csv").details["sources"][0]["fetched"] for _ in range(2)] == [1, 1]


def test_replace_writes_one_file_and_append_adds_one(client, lake):
    lake.put("r/t.csv", b"old")
    select = "select 1 as n, '=1+1' as t"
    writes = [
        write("lake", "r/t.csv", "replace"),
        write("lake", "r/t.jsonl", "replace"),
        write("lake", "log/"),
    ]
    job = copy(client, select, *writes, write("lake", "r/plain.csv", "replace") | {"format": "plain-csv"})
    assert "apostrophe" in job.warnings[0].message
    assert copy(client, "select 2 as n", write("lake", "log")).succeeded

    files = lake.files()
    assert (files["r/t.csv"], files["r/plain.csv"]) == (b"n,t\r\n1,'=1+1\r\n", b"n,t\r\n1,=1+1\r\n")
    assert files["r/t.jsonl"] == b'{"n":1,"t":"=1+1"}\n' and len(files) == 5
    assert pl.read_parquet(io.BytesIO(files[job.details["writes"][2]["target"]])).rows() == [(1, "=1+1")]
    assert numbers(client, read(client, "log/")) == [1, 2]
    for given, why in [
        (write("lake", "r/t.csv"), "such as 'r/t/*.csv'"),
        (write("lake", "r/", "replace"), "writes one file"),
        (write("lake", "r/t.exe", "replace"), "must end in"),
        (write("lake", "r/t.csv", "merge", "n"), "needs a database"),
    ]:
        assert why in copy(client, select, given).error.message


def test_no_path_leaves_the_connection(client, lake):
    lake.put("in.csv", b"n\n1\n")
    lake.put("../lake-private/a.csv", b"n\n2\n")
    for path in ("../lake-private/a.csv", "a/../../lake-private/*", f"{lake.url}-private/a.csv", "..\\a.csv"):
        for job in (read(client, path), copy(client, "select 3 as n", write("lake", path, "replace"))):
            assert job.error.code == "connection_forbidden", path
    assert numbers(client, read(client, "**")) == [1]


def test_no_link_leads_out_of_a_folder(client, tmp_path):
    Folder(tmp_path).put("../private/a.csv", b"n\n2\n")
    (tmp_path / "lake/out").symlink_to(tmp_path / "private")
    (tmp_path / "lake/a.csv").symlink_to(tmp_path / "private/a.csv")
    client.add_connection("lake", tmp_path / "lake", writable=True)
    jobs = [read(client, path) for path in ("out/a.csv", "out/*", "a.csv", "*.csv")]
    jobs += [copy(client, "select 3", write("lake", path, "replace")) for path in ("a.csv", "out/b.csv")]
    assert {job.error.code for job in jobs} == {"connection_forbidden"}
    assert [path.read_text() for path in (tmp_path / "private").iterdir()] == ["n\n2\n"]


def test_no_connection_leads_into_the_fleets_home(client, tmp_path):
    home = client._settings.home
    (tmp_path / "alias").symlink_to(home)
    for url in (home, home / "blobs", tmp_path / "alias", f"sqlite:///{tmp_path}/alias/verbfleet.db"):
        with pytest.raises(Refusal, match="fleet's own"):
            client.add_connection("own", url)
    client.add_connection("above", home.parent, writable=True)
    jobs = [read(client, f"{home.name}/{name}", "above") for name in ("verbfleet.db", "**")]
    jobs += [copy(client, "select 1", write("above", f"{home.name}/a.csv", "replace"))]
    assert {job.error.code for job in jobs} == {"connection_forbidden"}
    assert read(client, f"{home.name}*/*.pem", "above").error.code == "source_not_found"


def test_a_web_address_is_read_once_for_each_etag(client, site):
    site.pages = {
        "/data/n.csv?v=1": (200, {"ETag": '"a"', "Content-Encoding": "gzip"}, gzip.compress(b"n\n1\n")),
        "/data/moved": (302, {"Location": "/private?token=hunter2"}, b""),
        "/data/cut.csv": (200, {"Content-Length": 99}, b"n\n1\n"),
    }
    client.add_connection("web", f"{site.url}/data/", writable=True)
    jobs = [read(client, "n.csv?v=1", "web") for _ in range(2)]
    site.pages["/data/n.csv?v=1"] = (200, {"ETag": '"b"'}, b"n\n2\n")
    jobs += [read(client, "n.csv?v=1", "web")]
    found = [(job.details["sources"][0]["fetched"], *numbers(client, job)) for job in jobs]
    assert found == [(1, 1), (0, 1), (1, 2)]

    errors = [read(client, path, "web").error for path in ("moved", "gone.csv", "cut.csv", "../private")]
    codes = ["connection_denied", "source_not_found", "connection_lost", "connection_forbidden"]
    assert [error.code for error in errors] == codes and "hunter2" not in errors[0].message
    assert not [path for _, path, *_ in site.requests if "private" in path]
    assert "not a sink" in copy(client, "select 1", write("web", "a.csv", "replace")).error.message
