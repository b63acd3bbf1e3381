import inspect

import anyio
import pytest

from tests.support.recipes import AB
from verbfleet import AsyncClient, Client


def test_it_has_each_method_of_the_client_with_the_same_arguments():
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_"):
            twin = getattr(AsyncClient, name)
            assert inspect.iscoroutinefunction(twin) and inspect.signature(twin) == inspect.signature(
                method
            ), name


def test_runs_are_awaited_side_by_side_on_one_thread(tmp_path):
    async def main():
        anyio.to_thread.current_default_thread_limiter().total_tokens = 1
        async with AsyncClient(home=tmp_path) as client, anyio.create_task_group() as group:

            async def run():
                digests.append((await client.run(AB, timeout=200)).receipt.output_sha256)

            for _ in range(5):
                group.start_soon(run)
            with pytest.raises(TimeoutError):
                await client.wait(await client.submit("verify-tools"), timeout=0)

    digests = []
    anyio.run(main)
    assert len(digests) == 5 and len(set(digests)) == 1
