"""Writes definitions from several modules as one. Where two of them share a name, one is renamed."""

import ast
import builtins
import copy
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from graphlib import TopologicalSorter

from verbfleet.engine.compiler.sources import Definition, Symbol, reachable


@dataclass(frozen=True)
class FlatModule:
    source: str
    names: Mapping[Symbol, str]
    """What each symbol is called in `source`."""
    libraries: frozenset[str]
    """The packages that it imports, other than the standard library's."""


@lru_cache(maxsize=64)
def flatten(roots: frozenset[Symbol], reserved: Collection[str] = ()) -> FlatModule:
    found = reachable(roots)
    needs: dict[str, set[str]] = defaultdict(set)
    for definition in found.values():
        needs[definition.module] |= {s.module for s in definition.uses.references.values()} - {
            definition.module
        }
    modules = list(
        TopologicalSorter({module: sorted(needs[module]) for module in sorted(needs)}).static_order()
    )
    definitions = sorted({*found.values()}, key=lambda d: (modules.index(d.module), d.tree.lineno))
    names = _choose_names(sorted(found), definitions, {*reserved, *dir(builtins)})
    imports = sorted((bool(s.name), _import(s, name)) for s, name in names.items() if not s.is_ours)
    source = "\n\n\n".join(
        ["\n".join(line for _, line in imports), *(_spelled(d, names) for d in definitions)]
    )
    late = (module for definition in definitions for module in definition.uses.late_imports)
    imported = {*(symbol.module for symbol in names if not symbol.is_ours), *late}
    libraries = {module.partition(".")[0] for module in imported} - sys.stdlib_module_names
    return FlatModule(source + "\n", names, frozenset(libraries))


def _choose_names(ours: list[Symbol], definitions: list[Definition], taken: set[str]) -> dict[Symbol, str]:
    """Each keeps its name, unless that is taken or a local variable would hide it from one of its users."""
    wishes: dict[Symbol, str] = {}
    hiding: dict[Symbol, set[str]] = defaultdict(set)
    for definition in definitions:
        for place, symbol in definition.uses.references.items():
            hiding[symbol] |= definition.uses.local_names - {getattr(place, "id", "")}
            if isinstance(place, ast.Name) and not symbol.is_ours:
                wishes.setdefault(symbol, place.id)
    names = {}
    for symbol, name in (wishes | {symbol: symbol.name for symbol in ours}).items():
        while name in taken or name in hiding[symbol]:
            name += f"_{symbol.module.rpartition('.')[2]}"
        names[symbol] = name
        taken.add(name)
    return names


def _import(symbol: Symbol, name: str) -> str:
    line = f"from {symbol.module} import {symbol.name}" if symbol.name else f"import {symbol.module}"
    return line if name == (symbol.name or symbol.module.partition(".")[0]) else f"{line} as {name}"


def _spelled(definition: Definition, names: Mapping[Symbol, str]) -> str:
    """Its text as written. One in which a name must change is written afresh, without its comments."""
    renamed = {
        id(place): ast.Name(names[symbol])
        for place, symbol in definition.uses.references.items()
        if getattr(place, "id", None) != names[symbol]
    }
    own = getattr(definition.tree, "name", None)
    if not renamed and (own is None or names[Symbol(definition.module, own)] == own):
        return definition.source
    tree = copy.deepcopy(definition.tree, renamed)  # The memo puts each new name in place of the old.
    if isinstance(tree, ast.FunctionDef | ast.ClassDef):
        tree.name = names[Symbol(definition.module, tree.name)]
    return ast.unparse(tree)
