import gc

from tests.support.recipes import client, standing_client

__all__ = ["client", "standing_client"]

gc.set_threshold(50_000)  # As the command does. The default spends a tenth of a test run on collecting.
