"""The pretrained back ends. Their libraries are extras, and are imported only when a step needs them."""

import importlib
from typing import Any

from verbfleet import VerbfleetError


def library(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        message = f"this worker lacks {error.name}; install design-bridge's `{extra}` extra, then retry"
        raise VerbfleetError(message, code="extra_missing") from None
