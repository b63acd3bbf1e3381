"""Finds the top-level definitions that a function uses, directly or not, across this package's modules."""

import ast
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from verbfleet.engine.compiler.catalog import PACKAGE

FUNCTIONS = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (*FUNCTIONS, ast.ClassDef)
NAMELESS = (ast.Constant, ast.expr_context, ast.operator, ast.cmpop)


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
    def uses(self) -> "Uses":
        return Uses(self)


def reachable(roots: Iterable[Symbol], without: Collection[Symbol] = ()) -> dict[Symbol, Definition]:
    """The definitions of `roots` and of all that they use, short of `without`."""
    found: dict[Symbol, Definition] = {}
    pending = list(roots)
    while pending:
        if (symbol := pending.pop()).is_ours and symbol not in found and symbol not in without:
            definition = _names(symbol.module)[symbol.name]
            assert isinstance(definition, Definition)
            found[symbol] = definition
            pending += definition.uses.references.values()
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
            tree.decorator_list = [d for d in tree.decorator_list if not _declares_a_node(d)]
            first, defined = min([first, *(d.lineno for d in tree.decorator_list)]), [tree.name]
        elif isinstance(tree, ast.Assign | ast.AnnAssign):
            defined = sorted(_bound_names(tree))
        names |= dict.fromkeys(
            defined, Definition(module, "\n".join(lines[first - 1 : tree.end_lineno]), tree)
        )
    return names


def _declares_a_node(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "id", "") == "node"


def _resolve(module: str, name: str) -> Symbol | None:
    """Follows imports to where a name is defined. None for a builtin."""
    found = _names(module).get(name)
    if isinstance(found, Definition):
        return Symbol(module, name)
    if found and found.is_ours and found.name:
        return Symbol(f"{found.module}.{found.name}") if _is_package(found.module) else _resolve(*found)
    return found


@cache
def _is_package(module: str) -> bool:
    return PACKAGE.parent.joinpath(*module.split(".")).is_dir()


class Uses:
    """What a definition's code names, found in one pass, since a new process waits for this."""

    def __init__(self, definition: Definition) -> None:
        self.references: dict[ast.expr, Symbol] = {}
        """What each global name in it stands for. Its own name, where it is assigned, is one of them."""
        self.local_names: set[str] = set()
        self.late_imports: set[str] = set()
        self._module = definition.module
        self._visit(definition.tree, frozenset(), in_class=False)

    def _visit(self, tree: ast.AST, local: frozenset[str], in_class: bool) -> None:
        name = tree.value if isinstance(tree, ast.Attribute) else tree
        if isinstance(name, ast.Name) and isinstance(tree, ast.Name | ast.Attribute):
            symbol = None if name.id in local else _resolve(self._module, name.id)
            place: ast.Name | ast.Attribute = name
            if symbol and symbol.is_ours and not symbol.name and isinstance(tree, ast.Attribute):
                place, symbol = tree, _resolve(symbol.module, tree.attr) or symbol
            if symbol and not (in_class and isinstance(place.ctx, ast.Store)):
                self.references[place] = symbol
        elif isinstance(tree, FUNCTIONS):
            self.local_names |= (bound := _bound_names(tree))
            # Decorators, defaults and annotations are evaluated outside the function that they belong to.
            outside = [
                *getattr(tree, "decorator_list", ()),
                *(getattr(tree, field, None) for field in ("args", "returns")),
            ]
            for child in _children(tree):
                self._visit(child, local if child in outside else local | bound, in_class)
        elif isinstance(tree, ast.Import):
            self.late_imports.add(tree.names[0].name)
        else:
            for child in _children(tree):
                self._visit(child, local, in_class or isinstance(tree, ast.ClassDef))


def _bound_names(tree: ast.AST) -> set[str]:
    """The names that are given a value directly inside a function, a comprehension or an assignment."""
    names, pending = set(), _children(tree)
    while pending:
        if isinstance(child := pending.pop(), ast.Name):
            if isinstance(child.ctx, ast.Store):
                names.add(child.id)
            continue
        if name := getattr(child, "asname", None) or getattr(child, "name", None):
            names.add(name)
        elif isinstance(child, ast.arg):
            names.add(child.arg)
        if not isinstance(child, SCOPES):
            pending += _children(child)
    return names


def _children(tree: ast.AST) -> list[ast.AST]:
    return [child for child in ast.iter_child_nodes(tree) if not isinstance(child, NAMELESS)]
