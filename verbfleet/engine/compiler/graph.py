"""Order, cycles and descent in a graph given as each step's parents, in declaration order."""

from collections.abc import Collection, Mapping

from verbfleet.schemas.recipe import Recipe

Parents = Mapping[str, Collection[str]]


def step_parents(recipe: Recipe) -> dict[str, list[str]]:
    parents: dict[str, list[str]] = {step.step_id: [] for step in recipe.steps}
    for edge in recipe.edges:
        if edge.src_step in parents and edge.dst_step in parents:
            parents[edge.dst_step].append(edge.src_step)
    return parents


def kahn_order(parents: Parents) -> list[str]:
    """Always takes the earliest declared step that is ready. Steps on or below a cycle are left out."""
    placed: dict[str, None] = {}
    while ready := next(
        (step for step, above in parents.items() if step not in placed and all(p in placed for p in above)),
        None,
    ):
        placed[ready] = None
    return list(placed)


def cycles(parents: Parents) -> list[list[str]]:
    """Cycles that share no step, each from its earliest declared step, along the edges and back to it."""
    found = []
    rest = dict(parents)
    while len(placed := kahn_order(rest)) < len(rest):
        stuck = [step for step in rest if step not in placed]
        path = [stuck[0]]
        while (parent := next(p for p in stuck if p in rest[path[-1]])) not in path:
            path.append(parent)
        cycle = path[path.index(parent) :][::-1]
        start = cycle.index(min(cycle, key=stuck.index))
        found.append([*cycle[start:], *cycle[: start + 1]])
        left = [step for step in stuck if step not in cycle]
        rest = {step: [p for p in rest[step] if p in left] for step in left}
    return found


def ancestors(parents: Parents, step: str) -> set[str]:
    found: set[str] = set()
    pending = list(parents[step])
    while pending:
        if (parent := pending.pop()) not in found:
            found.add(parent)
            pending += parents[parent]
    return found
