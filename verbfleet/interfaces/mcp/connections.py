"""The tool that shows which of the user's own systems a run can read and write."""

from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Tool
from verbfleet.schemas.canonical import JsonObject


class ListConnections(Tool):
    """The databases, buckets, folders and web addresses that run-recipe can use. As an input, a database
    takes {"$source": name, "query": "select ..."} in its own dialect, which can also list its tables; the
    others take {"$source": name, "path": "a/file or a/*.glob"}. `write` needs one that is writable.
    """

    tool_name = "list-connections"

    def call(self, transport: Transport) -> JsonObject:
        shown = {"name", "kind", "url", "writable"}
        return {"connections": [each.model_dump(include=shown) for each in transport.connections()]}
