"""Small, deliberate mistakes in a node's source. Tests that are worth having notice most of them."""

import ast
import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from verbfleet.schemas.base import clip
from verbfleet.verbs.authoring.purity import parse

MAX_MUTANTS = 40

# fmt: off
OPERATORS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult, ast.And: ast.Or, ast.Or: ast.And,
}
# fmt: on
BOUNDARIES: dict[type[ast.AST], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}
OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any", "sum": "len", "sorted": "list"}
TRANSFORMS = {"capitalize", "casefold", "lower", "lstrip", "replace", "rstrip", "strip", "title", "upper"}


@dataclass(frozen=True)
class Mutant:
    source: str
    change: str


def mutants(source: str) -> list[Mutant]:
    """At most MAX_MUTANTS, spread evenly over the source. Always the same ones."""
    tree = parse(source)
    sites = [
        (parent, field, node, replacement)
        for parent, field, node in _places(tree)
        for replacement in _replacements(parent, field, node)
    ]
    count = min(len(sites), MAX_MUTANTS)
    found = []
    for index in range(count):
        parent, field, node, replacement = sites[index * len(sites) // count]
        held = getattr(parent, field)
        swapped = [replacement if item is node else item for item in held] if isinstance(held, list) else None
        setattr(parent, field, swapped or replacement)
        with suppress(ValueError):  # Python cannot write out every tree that it can read.
            before, after = (clip(ast.unparse(part), 80) for part in (node, replacement))
            found.append(Mutant(ast.unparse(tree), f"line {node.lineno}: `{before}` to `{after}`"))
        setattr(parent, field, held)
    return found


def _places(parent: ast.AST) -> Iterator[tuple[ast.AST, str, ast.expr | ast.stmt]]:
    """Nodes to mutate. Annotations and error messages are left out: no test can see them."""
    for field, held in ast.iter_fields(parent):
        for node in held if isinstance(held, list) else [held]:
            unseen = field in ("annotation", "returns", "pattern") or isinstance(node, ast.Raise | ast.Assert)
            if isinstance(node, ast.AST) and not unseen:
                if isinstance(node, ast.expr | ast.stmt):
                    yield parent, field, node
                yield from _places(node)


def _replacements(parent: ast.AST, field: str, node: ast.expr | ast.stmt) -> Iterator[ast.AST]:
    if isinstance(node, ast.expr) and field in ("test", "ifs"):
        yield ast.UnaryOp(ast.Not(), node)
    if field == "iter":
        yield ast.List([], ast.Load())
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield _with(node, op=OPERATORS[type(op)]())
        case ast.Compare(ops=[first, *rest]):
            if type(first) in BOUNDARIES:
                yield _with(node, ops=[BOUNDARIES[type(first)](), *rest])
            if field not in ("test", "ifs"):
                yield ast.UnaryOp(ast.Not(), node)
        case ast.Constant(value=int(value) | float(value)) if not _is_fallback(parent, node):
            yield ast.Constant(not value if isinstance(value, bool) else value + 1)
        case ast.Call(func=ast.Name(id=name)) if name in OPPOSITES:
            yield _with(node, func=ast.Name(OPPOSITES[name], ast.Load()))
        case ast.Call(func=ast.Name(id="abs" | "round"), args=[value, *_]):
            yield value
        case ast.Call(func=ast.Attribute(value=value, attr=method)) if method in TRANSFORMS:
            yield value
        case ast.Expr(value=ast.Call()) | ast.Assign(targets=[ast.Subscript()]):
            yield ast.Pass()


def _with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _is_fallback(parent: ast.AST, node: ast.AST) -> bool:
    """As in `params.get("digits", 2)`, where the contract's default always comes first."""
    match parent:
        case ast.Call(func=ast.Attribute(attr="get", value=ast.Name(id="params")), args=[_, fallback]):
            return node is fallback
    return False
