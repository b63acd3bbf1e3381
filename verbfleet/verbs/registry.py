"""Every verb, by name: each module of this package that declares a `VERB`."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from verbfleet import verbs
from verbfleet.verbs.base import Verb

_names = (module.name for module in pkgutil.iter_modules(verbs.__path__) if module.name != "registry")
_modules = (importlib.import_module(f"verbfleet.verbs.{name}") for name in _names)

VERBS: Mapping[str, Verb[Any]] = {
    module.VERB.name: module.VERB for module in _modules if hasattr(module, "VERB")
}
