"""Eight roles that turn a wish, and perhaps a photo, into a furnished room."""

from design_bridge.documents.verb import Design, DesignRequest
from verbfleet import Flow, Pack

__all__ = ["Design", "DesignRequest", "pack"]

pack = Pack("design", version="1")


@pack.verb("run")
def run(flow: Flow, request: DesignRequest) -> Design:
    """Design a room from a wish or a requirement, and perhaps a photo.

    Gives a floor plan, a perspective, a page of the rounds, and the best round's documents.
    """
    # Every worker and command imports this module, and few of them need NumPy or the catalog.
    from design_bridge.workflow import design

    return design(flow, request)
