"""What a pack's nodes are written with. It loads Polars, so only the module of nodes imports it."""

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.steps import StepFailure, note
from verbfleet.schemas.contract import Param, Port

__all__ = ["Param", "Port", "SelfTest", "StepFailure", "node", "note"]
