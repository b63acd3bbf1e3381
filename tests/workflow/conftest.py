from tests.support.flows import lab, standing_lab

__all__ = ["lab", "standing_lab"]
