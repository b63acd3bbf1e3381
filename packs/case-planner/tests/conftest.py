import pytest
from verbfleet import testing

from case_planner import pack
from case_planner.example.shop import Shop

from .support import SHOP_TOOLS, Service, query, serving


@pytest.fixture
def shop(tmp_path):
    with serving(Shop(tmp_path / "shop.db", 0)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.counts = lambda: [
            query(server.database, f"select count(*) from {table}")[0][0]
            for table in ("customers", "products", "orders")
        ]
        yield server


@pytest.fixture
def service():
    with serving(Service()) as server:
        yield server


class Planner(testing.Harness):
    def connect(self, shop, service):
        self.add_connection("shop", f"sqlite:///{shop.database}", writable=True)
        self.add_connection("shop_api", shop.url, writable=True)
        self.add_connection("service", service.url, writable=True)
        return self

    def plan(self, source, *readings, tools=SHOP_TOOLS, answers=None, **options):
        request = {"source": source, "tools": tools, **options}
        return self.perform("cases.plan", request, answers={"parse-case": list(readings), **(answers or {})})

    def reply(self, job, answer):
        return self.wait(self.answer(job, answer))


@pytest.fixture
def planners(shop, service):
    opened = []

    def open_one(**options):
        opened.append(Planner(pack, **options).connect(shop, service))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close()


@pytest.fixture
def planner(planners):
    return planners()
