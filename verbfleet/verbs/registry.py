"""Every verb, by name: each module of this package that declares a `VERB`."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from verbfleet import verbs
from verbfleet.workflow.verb import Verb

_found = pkgutil.walk_packages(verbs.__path__, f"{verbs.__name__}.")
_names = sorted((module.name for module in _found), key=lambda name: name.rpartition(".")[2])
_modules = (importlib.import_module(name) for name in _names if name != __name__)

VERBS: Mapping[str, Verb[Any]] = {
    module.VERB.name: module.VERB for module in _modules if hasattr(module, "VERB")
}
