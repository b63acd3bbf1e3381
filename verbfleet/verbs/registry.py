"""Every verb, by name: each module of this package that declares a `VERB`, and is named after it."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from verbfleet import verbs
from verbfleet.workflow.verb import Verb


class BuiltinVerbs(Mapping[str, Verb[Any]]):
    """Imports a verb when it is asked for, so that a command loads only the one that it runs."""

    def __init__(self) -> None:
        modules = (found.name for found in pkgutil.walk_packages(verbs.__path__, f"{verbs.__name__}."))
        self._modules = dict(sorted((name.rpartition(".")[2].replace("_", "-"), name) for name in modules))

    def __getitem__(self, name: str) -> Verb[Any]:
        verb: Verb[Any] = vars(importlib.import_module(self._modules[name]))["VERB"]
        return verb

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._modules if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


VERBS: Mapping[str, Verb[Any]] = BuiltinVerbs()
