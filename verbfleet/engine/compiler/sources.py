"""Gathers top-level definitions from the runtime and the nodes into one flat source text.

That works because those modules keep to two rules: a top-level name means one thing across all of them, and
they import each other's names without an alias.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from verbfleet.engine.compiler.catalog import PACKAGE


@dataclass(frozen=True)
class Definition:
    module: str
    names: tuple[str, ...]
    source: str
    uses: frozenset[str]
    is_import: bool = False


@lru_cache(maxsize=64)
def gather(roots: frozenset[str]) -> str:
    """The definitions of `roots` and of all that they use, each after what it needs."""
    everything = definitions()
    by_name = {name: definition for definition in everything for name in definition.names}
    wanted: set[Definition] = set()
    pending = list(roots)
    while pending:
        definition = by_name.get(pending.pop())
        if definition and definition not in wanted:
            wanted.add(definition)
            pending += definition.uses
    imports = {definition.source for definition in wanted if definition.is_import}
    header = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    return "\n\n\n".join([header, *(d.source for d in everything if d in wanted and not d.is_import)]) + "\n"


@cache
def definitions() -> list[Definition]:
    """Those of every module, a module after the ones it imports."""
    found: list[Definition] = []
    unread = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in sorted((PACKAGE / "data").rglob("*.py"))
        if path.stem not in ("declare", "codec", "executor")
    }

    def read(module: str) -> None:
        if path := unread.pop(module, None):
            text = path.read_text(encoding="utf-8")
            lines = text.split("\n")
            for statement in ast.parse(text).body:
                if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("verbfleet"):
                    read(statement.module or "")
                else:
                    found.extend(_define(module, statement, lines))

    for module in list(unread):
        read(module)
    return found


def _define(module: str, statement: ast.stmt, lines: list[str]) -> Iterator[Definition]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        origin = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
        for alias in statement.names:
            name = alias.asname or alias.name.partition(".")[0]
            yield Definition(
                module, (name,), f"{origin}import {ast.unparse(alias)}", frozenset(), is_import=True
            )
        return
    first = statement.lineno
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        names: tuple[str, ...] = (statement.name,)
        statement.decorator_list = [d for d in statement.decorator_list if not _declares_node(d)]
        first = min([first, *(decorator.lineno for decorator in statement.decorator_list)])
    elif isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = tuple(name for target in targets for name in _names_in(target))
    else:
        return
    yield Definition(module, names, "\n".join(lines[first - 1 : statement.end_lineno]), _names_in(statement))


def _declares_node(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "id", None) == "node"


def _names_in(tree: ast.AST) -> frozenset[str]:
    return frozenset(part.id for part in ast.walk(tree) if isinstance(part, ast.Name))
