"""Each node again, cell by cell in plain Python. It shares no code with the runtime."""

from tests.data.nodes.model import row_nodes, set_nodes
from tests.data.nodes.model.cells import MODELS, Fails

__all__ = ["MODELS", "Fails", "row_nodes", "set_nodes"]
