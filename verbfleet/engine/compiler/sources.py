"""Finds the top-level definitions that a function uses, directly or not, across this package's modules."""

import ast
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from verbfleet.engine.compiler.catalog import PACKAGE

FUNCTIONS = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Symbol(NamedTuple):
    """A top-level name of a module, ours or a library's. With no name, the module itself."""

    module: str
    name: str = ""

    @property
    def is_ours(self) -> bool:
        return self.module.partition(".")[0] == PACKAGE.name


@dataclass(frozen=True, eq=False)
class Definition:
    module: str
    source: str
    tree: ast.stmt

    @cached_property
    def references(self) -> dict[ast.expr, Symbol]:
        """What each global name in it stands for. Its own name, where it is assigned, is one of them."""
        return dict(_references(self.tree, self.module, frozenset()))


def reachable(roots: Iterable[Symbol], without: Collection[Symbol] = ()) -> dict[Symbol, Definition]:
    """The definitions of `roots` and of all that they use, short of `without`."""
    found: dict[Symbol, Definition] = {}
    pending = list(roots)
    while pending:
        if (symbol := pending.pop()).is_ours and symbol not in found and symbol not in without:
            definition = _names(symbol.module)[symbol.name]
            assert isinstance(definition, Definition)
            found[symbol] = definition
            pending += definition.references.values()
    return found


@cache
def _names(module: str) -> dict[str, Definition | Symbol]:
    """What a module defines and what it imports, by the name that it uses."""
    text = PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
    lines = text.split("\n")
    names: dict[str, Definition | Symbol] = {}
    for tree in ast.parse(text).body:
        first, defined = tree.lineno, []
        if isinstance(tree, ast.Import):
            names |= {
                alias.asname or alias.name.partition(".")[0]: Symbol(alias.name) for alias in tree.names
            }
        elif isinstance(tree, ast.ImportFrom):
            names |= {
                alias.asname or alias.name: Symbol(tree.module or "", alias.name) for alias in tree.names
            }
        elif isinstance(tree, ast.FunctionDef | ast.ClassDef):
            tree.decorator_list = [d for d in tree.decorator_list if not ast.unparse(d).startswith("node(")]
            first, defined = min([first, *(d.lineno for d in tree.decorator_list)]), [tree.name]
        elif isinstance(tree, ast.Assign | ast.AnnAssign):
            defined = sorted(bound_names(tree))
        names |= dict.fromkeys(
            defined, Definition(module, "\n".join(lines[first - 1 : tree.end_lineno]), tree)
        )
    return names


def _resolve(module: str, name: str) -> Symbol | None:
    """Follows imports to where a name is defined. None for a builtin."""
    found = _names(module).get(name)
    if isinstance(found, Definition):
        return Symbol(module, name)
    if found and found.is_ours and found.name:
        is_package = PACKAGE.parent.joinpath(*found.module.split(".")).is_dir()
        return Symbol(f"{found.module}.{found.name}") if is_package else _resolve(*found)
    return found


def _references(tree: ast.AST, module: str, local: frozenset[str]) -> Iterator[tuple[ast.expr, Symbol]]:
    name = tree.value if isinstance(tree, ast.Attribute) else tree
    symbol = _resolve(module, name.id) if isinstance(name, ast.Name) and name.id not in local else None
    if symbol and isinstance(tree, ast.Name):
        yield tree, symbol
    elif symbol and symbol.is_ours and not symbol.name and isinstance(tree, ast.Attribute):
        yield tree, _resolve(symbol.module, tree.attr) or symbol
    else:
        # Decorators, defaults and annotations are evaluated outside the function that they belong to.
        outside = [
            *getattr(tree, "decorator_list", ()),
            *(getattr(tree, f, None) for f in ("args", "returns")),
        ]
        inner = local | bound_names(tree) if isinstance(tree, FUNCTIONS) else local
        for child in ast.iter_child_nodes(tree):
            found = _references(child, module, local if child in outside else inner)
            if isinstance(tree, ast.ClassDef):
                found = (pair for pair in found if not isinstance(getattr(pair[0], "ctx", None), ast.Store))
            yield from found


def bound_names(tree: ast.AST) -> set[str]:
    """The names that are given a value directly inside a function, a comprehension or an assignment."""
    names = set()
    for child in ast.iter_child_nodes(tree):
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            names.add(child.id)
        elif name := getattr(child, "asname", None) or getattr(child, "name", None):
            names.add(name)
        elif isinstance(child, ast.arg):
            names.add(child.arg)
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            names |= bound_names(child)
    return names
