from tests.support.recipes import client, standing_client

__all__ = ["client", "standing_client"]
