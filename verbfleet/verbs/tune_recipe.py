"""tune-recipe: run variants of a baseline in rounds of child jobs, and rank them by weighted metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.errors import Refusal
from verbfleet.schemas.job import FollowUp, Job, JobError, JobWarning
from verbfleet.schemas.tuning import MAX_VARIANTS, RankedVariant, Round, TuneRequest, Tuning, Variant
from verbfleet.verbs.common.arguments import GivenRecipe, read_inputs, read_recipe
from verbfleet.verbs.common.children import reason_of, receipt_sha256_of
from verbfleet.verbs.common.grid import Grid, Point
from verbfleet.verbs.common.scores import named_metrics, resolve_weights, score_of
from verbfleet.workflow.context import Context
from verbfleet.workflow.durable import durable
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.verb import Done, Verb


@dataclass(frozen=True)
class Baseline:
    """What the baseline's run showed."""

    weights: dict[str, float]
    inputs_ref: str
    warnings: list[JobWarning]


@dataclass
class Search:
    """The variants so far. Both lists have an item per child, the baseline's first."""

    baseline: Baseline
    points: list[Point] = field(default_factory=list)
    scored: list[Variant] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)


def tune_recipe(flow: Flow, request: TuneRequest, context: Context) -> Done:
    given = read_recipe(request.baseline, context.storage, "baseline")
    grid = Grid(given.compile(context.catalog), request.candidates)
    points, refs = [grid.start], [flow.step("check the request", lambda: _checked(request, given, context))]
    # The baseline goes first and alone: it shows which metrics there are, and caches the shared steps.
    first = flow.call("baseline", "run-recipe", {"recipe": request.baseline, "inputs": request.inputs})
    search = Search(_learned(first, request))
    children: Sequence[Job] = [first]

    def score(points: list[Point], refs: list[str]) -> list[Variant]:
        return [_scored(*each, search, grid) for each in zip(children, points, refs, strict=True)]

    def keep(points: list[Point]) -> list[str]:
        return [context.storage.keep(grid.recipe(point)) for point in points]

    while True:
        search.scored += flow.step("score", score, points, refs)
        search.points += points
        search.rounds.append(_decide(request, search, grid, len(points)))
        order = _ranked(search, grid)
        if search.rounds[-1].decision == "stop":
            return _conclude(search, grid, order)
        points = _next_points(request, search, grid, search.points[order[0]])
        refs = flow.step("write variants", keep, points)
        runs = [{"recipe": ref, "inputs": search.baseline.inputs_ref} for ref in refs]
        children = flow.map("round", "run-recipe", runs, limit=request.round_size)


def _checked(request: TuneRequest, given: GivenRecipe, context: Context) -> str:
    """The baseline's pin."""
    plan = given.compile(context.catalog)
    if not any(request.weights.values()):
        raise Refusal("weights: all are 0, so every variant would tie")
    if not any(
        port.port_type in ("metrics", "dataset") for step in plan.steps.values() for port in step.outputs
    ):
        raise Refusal(
            "no step of the baseline has metrics, or a dataset of one row, to score", code="metric_not_found"
        )
    bind_entries(plan, read_inputs(request.inputs, given, context.storage)[0].inputs)
    return context.storage.keep_bytes(given.body)


def _learned(child: Job, request: TuneRequest) -> Baseline:
    if error := child.error:
        raise Refusal(f"baseline: {error.message}", code=error.code, diagnostics=error.diagnostics)
    assert child.result is not None
    metrics = named_metrics(child)
    weights = resolve_weights(request.weights, metrics)
    score_of(metrics, weights)
    return Baseline(weights=weights, inputs_ref=child.result["inputs_ref"], warnings=child.warnings)


def _scored(child: Job, point: Point, recipe_ref: str, search: Search, grid: Grid) -> Variant:
    weights = search.baseline.weights
    metrics = {name: value for name, value in named_metrics(child).items() if name in weights}
    score, error = None, child.error
    if error is None:
        try:
            score = score_of(metrics, weights)
        except Refusal as refusal:
            error = JobError.of(refusal)
    return Variant(
        baseline=not search.rounds,
        round=len(search.rounds),
        params=grid.params(point) if search.rounds else grid.baseline,
        score=score,
        metrics=metrics,
        recipe_ref=recipe_ref,
        job_id=child.id,
        receipt_sha256=receipt_sha256_of(child),
        error=reason_of(error),
    )


def _ranked(search: Search, grid: Grid) -> list[int]:
    """Best first. A tie goes to the variant with fewer changes, and then to the earlier candidates."""

    def place(index: int) -> tuple[bool, float, int, Point]:
        variant = search.scored[index]
        return (
            variant.score is None,
            -(variant.score or 0),
            grid.changes(variant.params),
            search.points[index],
        )

    return sorted(range(len(search.scored)), key=place)


def _tried(search: Search, grid: Grid) -> set[Point]:
    return set(search.points if grid.holds_baseline else search.points[1:])


def _decide(request: TuneRequest, search: Search, grid: Grid, variants: int) -> Round:
    number, left = len(search.rounds), grid.size - len(_tried(search, grid))
    best = max(variant.score for variant in search.scored if variant.score is not None)
    stale = sum(earlier.best_score == best for earlier in search.rounds)
    reasons_to_stop = {
        "every variant has been tried": not left,
        f"the score reached the target of {request.target}": request.target is not None
        and best >= request.target,
        f"patience ran out: no gain since round {number - stale}": stale >= (request.patience or number + 1),
        f"max_rounds is {request.max_rounds}": number >= request.max_rounds,
        f"a tuning runs at most {MAX_VARIANTS:,} variants": len(search.scored) > MAX_VARIANTS,
    }
    stop = next((reason for reason, holds in reasons_to_stop.items() if holds), None)
    updates = "the baseline is scored" if not number else "no gain" if stale else "a better score"
    return Round(
        round=number,
        variants=variants,
        best_score=best,
        decision="stop" if stop else "continue",
        reason=stop or f"{updates}; {left:,} of {grid.size:,} variants untried",
    )


def _next_points(request: TuneRequest, search: Search, grid: Grid, best: Point) -> list[Point]:
    """The untried variants that are most like the best so far."""
    tried = _tried(search, grid)
    room = min(request.round_size, MAX_VARIANTS + 1 - len(search.scored))
    return list(islice((point for point in grid.around(best) if point not in tried), room))


def _conclude(search: Search, grid: Grid, order: list[int]) -> Done:
    ranking = [RankedVariant(rank=rank, **dict(search.scored[index])) for rank, index in enumerate(order, 1)]
    baseline_ref, best = search.scored[0].recipe_ref, ranking[0]
    tuning = Tuning(
        baseline_ref=baseline_ref,
        best_recipe_ref=best.recipe_ref,
        inputs_ref=search.baseline.inputs_ref,
        weights=search.baseline.weights,
        baseline_score=search.rounds[0].best_score,
        best_score=search.rounds[-1].best_score,
        improved=not best.baseline,
        grid_size=grid.size,
        rounds=search.rounds,
        ranking=ranking,
    )
    warnings = list(search.baseline.warnings)
    if failed := sum(variant.score is None for variant in ranking):
        message = f"{failed:,} of {len(ranking) - 1:,} variants have no score; the ranking says why"
        warnings.append(JobWarning(code="variants_failed", message=message))
    if left := grid.size - len(_tried(search, grid)):
        message = f"{left:,} of {grid.size:,} variants were not tried: {search.rounds[-1].reason}"
        warnings.append(JobWarning(code="variants_untried", message=message))
    comparison = FollowUp(
        verb="compare-runs",
        request={"baseline": baseline_ref, "variant": best.recipe_ref, "inputs": search.baseline.inputs_ref},
        reason="See what else the best variant changes.",
    )
    return conclude(
        VERB, tuning.to_json(), {}, warnings=warnings, next=[comparison] if tuning.improved else []
    )


VERB: Verb[TuneRequest] = Verb(
    name="tune-recipe",
    summary="Try values for a recipe's parameters in rounds, and rank the variants by their metrics.",
    request=TuneRequest,
    product=Tuning,
    ready_outcome="tuning_complete",
    max_elapsed_seconds=300,
    checks={"tuning-matches-template": "The tuning fits its template."},
    perform=durable(tune_recipe),
    view="tuning",
)
