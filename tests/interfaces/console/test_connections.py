from tests.support.connections import UserDatabase
from verbfleet.interfaces.mcp.connections import ListConnections
from verbfleet.schemas.connections import NewConnection


def test_a_person_reads_a_table_and_writes_the_result(person, service, tmp_path):
    shop = UserDatabase("sqlite", tmp_path)
    shop("create table orders as select '<b>tea' as item")
    service.add_connection(NewConnection(name="shop", url=shop.url, writable=True))
    analyst = person("analyst", "submit")
    assert "add-connection" not in analyst.get("/connections").text

    def finished(response):
        job_id = response.url.path.rpartition("/")[2]
        assert service.wait(job_id, 60).succeeded
        return job_id, analyst.get(f"/jobs/{job_id}").text

    job_id, page = finished(analyst.post("/connections/shop/read", {"what": "orders"}))
    assert "&lt;b&gt;tea" in page and "<code>select * from orders</code>" in page and "write-toggle" in page
    shop("delete from orders")
    form = {"output": "query.rows", "to": "shop", "target": "kept", "mode": "merge", "keys": "item"}
    assert "merge, 1 row" in finished(analyst.post(f"/jobs/{job_id}/write", form))[1]
    assert shop("select * from kept") == [("<b>tea",)]
    listed = {"name": "shop", "kind": "sqlite", "url": shop.url, "writable": True}
    assert ListConnections().call(service) == {"connections": [listed]}

    stranger = person(scope="another")
    assert "shop" not in stranger.get("/connections").text
    for path in ("/connections/shop/read", "/connections/shop/remove", f"/jobs/{job_id}/write"):
        assert stranger.post(path, form).status_code == 404
    assert analyst.post("/connections/shop/remove").status_code == 403
    assert "No connections yet" in person().post("/connections/shop/remove").text


def test_a_refused_connection_says_why_and_shows_no_password(person, tmp_path):
    owner = person()
    response = owner.post("/connections", {"name": "shop", "url": "postgresql://app:hunter2@db/shop"})
    assert response.status_code == 422 and "may hold no secret" in response.text
    assert "hunter2" not in response.text and 'value="shop"' in response.text
    assert (
        "VERBFLEET_ALLOWED_FOLDERS" in owner.post("/connections", {"name": "in", "url": str(tmp_path)}).text
    )
