"""Reads proposed source for anything but plain computation.

This tells an honest author early what will not be repeatable. What stops a dishonest one is the sandbox.
"""

import ast
import importlib
import symtable
import warnings
from collections.abc import Iterator
from types import ModuleType

# fmt: off
PURE_MODULES = (
    "__future__", "base64", "binascii", "bisect", "calendar", "cmath", "collections", "collections.abc",
    "copy", "csv", "datetime", "decimal", "difflib", "fractions", "functools", "hashlib", "heapq", "html",
    "html.parser", "io", "ipaddress", "itertools", "json", "math", "operator", "re", "statistics", "string",
    "struct", "textwrap", "typing", "unicodedata", "urllib.parse", "zlib", "zoneinfo",
)
IMPURE_BUILTINS = frozenset({
    "breakpoint", "compile", "copyright", "credits", "delattr", "eval", "exec", "exit", "getattr", "globals",
    "hash", "help", "id", "input", "license", "locals", "open", "print", "quit", "setattr", "vars",
})
IMPURE_ATTRIBUTES = frozenset({
    "now", "today", "utcnow", "samples", "kde_random",  # Clocks and chance.
    "open", "open_code", "FileIO", "from_file",  # Files.
    "attrgetter", "methodcaller", "get_type_hints", "Formatter",  # Other ways to getattr and eval.
    "ag_frame", "cr_frame", "gi_frame", "tb_frame",
})
# fmt: on
HARMLESS_PRIVATE = frozenset({"_asdict", "_fields", "_make", "_replace", "__init__", "__name__"})
TOP_LEVEL = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)
MAX_DEPTH = 100

Fault = tuple[int, str]
"""A line number, and what is wrong there."""


def parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def impurities(source: str, function_name: str) -> list[str]:
    try:
        tree = parse(source)
        with warnings.catch_warnings(action="ignore"):
            scopes = symtable.symtable(source, function_name, "exec")
    except SyntaxError as error:
        return [f"line {error.lineno or 1}: the source is not valid Python: {error.msg}"]
    except (ValueError, RecursionError, MemoryError):
        return ["the source is not valid Python"]
    if _depth(tree) > MAX_DEPTH:
        return [f"the source is nested more than {MAX_DEPTH} levels deep"]
    faults = {
        *_layout_faults(tree, function_name),
        *_import_faults(tree),
        *_name_faults(tree, set(_global_names(scopes))),
        *_undigested_spaces(tree, source),
    }
    return [f"line {line}: {fault}" for line, fault in sorted(faults)]


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


def _layout_faults(tree: ast.Module, function_name: str) -> Iterator[Fault]:
    for node in tree.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_docstring or isinstance(node, TOP_LEVEL)):
            yield node.lineno, "only imports, constants and definitions may stand outside a function"
    found = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == function_name]
    if not found:
        yield 1, f"the source must define `def {function_name}(inputs, params)`"
    elif len(found[-1].args.posonlyargs + found[-1].args.args) != 2:
        yield found[-1].lineno, f"{function_name} must take two arguments, (inputs, params)"


def _import_faults(tree: ast.Module) -> Iterator[Fault]:
    def forbidden(name: str) -> str:
        return f"{name} may not be imported; these may: {', '.join(PURE_MODULES[1:])}"

    bound: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, forbidden(a.name)) for a in node.names if a.name not in PURE_MODULES)
            bound |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            for alias in node.names:
                if f"{module}.{alias.name}" in PURE_MODULES:
                    bound[alias.asname or alias.name] = f"{module}.{alias.name}"
                elif module not in PURE_MODULES:
                    yield node.lineno, forbidden(module)
                elif alias.name == "*" or _is_off_limits(alias.name) or _is_other_module(module, alias.name):
                    yield node.lineno, f"{module}.{alias.name} may not be imported"
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            module = bound.get(_dotted(node.value), "")
            if module in PURE_MODULES and _is_other_module(module, node.attr):
                yield node.lineno, f"{module}.{node.attr} is a module that may not be used"


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _is_other_module(module: str, attribute: str) -> bool:
    found = getattr(importlib.import_module(module), attribute, None)
    return isinstance(found, ModuleType) and found.__name__ not in PURE_MODULES


def _is_off_limits(attribute: str) -> bool:
    return attribute in IMPURE_ATTRIBUTES or (attribute.startswith("_") and attribute not in HARMLESS_PRIVATE)


def _global_names(scope: symtable.SymbolTable) -> Iterator[str]:
    """The names that the source binds itself: a local variable may be called `id` or `input`."""
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for child in scope.get_children():
        yield from _global_names(child)


def _name_faults(tree: ast.Module, global_names: set[str]) -> Iterator[Fault]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in global_names:
            if node.id in IMPURE_BUILTINS or (node.id.startswith("__") and node.id not in HARMLESS_PRIVATE):
                yield node.lineno, f"a node may not use {node.id}"
        elif isinstance(node, ast.Attribute) and _is_off_limits(node.attr):
            yield node.lineno, f"a node may not use .{node.attr}"


def _undigested_spaces(tree: ast.Module, source: str) -> Iterator[Fault]:
    """Two sources that differed only there would share a digest, and so their cached results."""
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node not in docstrings:
            for line in range(node.lineno, node.end_lineno or 0):
                if lines[line - 1].endswith(" "):
                    yield line, r"inside a string, write a space at the end of a line as \x20"
