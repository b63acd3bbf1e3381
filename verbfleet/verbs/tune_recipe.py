"""tune-recipe: run variants of a baseline in rounds of child jobs, and rank them by weighted metrics."""

from itertools import islice

from pydantic import Field

from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.errors import Refusal
from verbfleet.schemas.job import FollowUp, Job, JobError, JobWarning, Report
from verbfleet.schemas.tuning import MAX_VARIANTS, RankedVariant, Round, TuneRequest, Tuning, Variant
from verbfleet.verbs.common.arguments import read_inputs, read_recipe
from verbfleet.verbs.common.children import reason_of, receipt_sha256_of
from verbfleet.verbs.common.grid import Grid, Point
from verbfleet.verbs.common.scores import named_metrics, resolve_weights, score_of
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.verb import ChildJob, Done, Spawn, Verb


class Search(Report):
    """What a tuning remembers while it waits. The lists have an item per child, the baseline's first."""

    points: list[Point]
    recipe_refs: list[str]
    scored: list[Variant] = Field(default_factory=list)
    rounds: list[Round] = Field(default_factory=list)
    weights: dict[str, float] = Field(default_factory=dict)
    inputs_ref: str = ""
    warnings: list[JobWarning] = Field(default_factory=list)


def tune_recipe(request: TuneRequest, context: Context) -> Done | Spawn:
    given = read_recipe(request.baseline, context.storage, "baseline")
    plan = given.compile(context.catalog)
    grid = Grid(plan, request.candidates)
    if not context.memory:
        if not any(request.weights.values()):
            raise Refusal("weights: all are 0, so every variant would tie")
        if not any(port.port_type == "metrics" for step in plan.steps.values() for port in step.outputs):
            raise Refusal("no step of the baseline has a metrics output to score", code="metric_not_found")
        bind_entries(plan, read_inputs(request.inputs, given, context.storage)[0].inputs)
        # The baseline goes first and alone: it shows which metrics there are, and caches the shared steps.
        search = Search(points=[grid.start], recipe_refs=[context.storage.keep_bytes(given.body)])
        baseline = ChildJob("run-recipe", {"recipe": request.baseline, "inputs": request.inputs})
        return Spawn([baseline], search.to_json())

    search = Search.model_validate(context.memory)
    before = len(search.scored)
    for child in context.children(before):
        if not search.scored:
            _learn_from_baseline(child, request, search)
        search.scored.append(_scored(child, search, grid))
    order = _ranked(search, grid)
    search.rounds.append(_decide(request, search, grid, len(search.scored) - before))
    if search.rounds[-1].decision == "stop":
        return _conclude(search, grid, order)
    return _next_round(request, search, grid, search.points[order[0]], context)


def _learn_from_baseline(child: Job, request: TuneRequest, search: Search) -> None:
    if error := child.error:
        raise Refusal(f"baseline: {error.message}", code=error.code, diagnostics=error.diagnostics)
    assert child.result is not None
    metrics = named_metrics(child)
    search.weights = resolve_weights(request.weights, metrics)
    score_of(metrics, search.weights)
    search.inputs_ref, search.warnings = child.result["inputs_ref"], child.warnings


def _scored(child: Job, search: Search, grid: Grid) -> Variant:
    index = len(search.scored)
    metrics = {name: value for name, value in named_metrics(child).items() if name in search.weights}
    score, error = None, child.error
    if error is None:
        try:
            score = score_of(metrics, search.weights)
        except Refusal as refusal:
            error = JobError.of(refusal)
    return Variant(
        baseline=index == 0,
        round=len(search.rounds),
        params=grid.params(search.points[index]) if index else grid.baseline,
        score=score,
        metrics=metrics,
        recipe_ref=search.recipe_refs[index],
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


def _next_round(request: TuneRequest, search: Search, grid: Grid, best: Point, context: Context) -> Spawn:
    """The untried variants that are most like the best so far."""
    tried = _tried(search, grid)
    room = min(request.round_size, MAX_VARIANTS + 1 - len(search.scored))
    points = list(islice((point for point in grid.around(best) if point not in tried), room))
    refs = [context.storage.keep(grid.recipe(point)) for point in points]
    search.points += points
    search.recipe_refs += refs
    children = [ChildJob("run-recipe", {"recipe": ref, "inputs": search.inputs_ref}) for ref in refs]
    return Spawn(children, search.to_json())


def _conclude(search: Search, grid: Grid, order: list[int]) -> Done:
    ranking = [RankedVariant(rank=rank, **dict(search.scored[index])) for rank, index in enumerate(order, 1)]
    baseline_ref, best = search.recipe_refs[0], ranking[0]
    tuning = Tuning(
        baseline_ref=baseline_ref,
        best_recipe_ref=best.recipe_ref,
        inputs_ref=search.inputs_ref,
        weights=search.weights,
        baseline_score=search.rounds[0].best_score,
        best_score=search.rounds[-1].best_score,
        improved=not best.baseline,
        grid_size=grid.size,
        rounds=search.rounds,
        ranking=ranking,
    )
    warnings = list(search.warnings)
    if failed := sum(variant.score is None for variant in ranking):
        message = f"{failed:,} of {len(ranking) - 1:,} variants have no score; the ranking says why"
        warnings.append(JobWarning(code="variants_failed", message=message))
    if left := grid.size - len(_tried(search, grid)):
        message = f"{left:,} of {grid.size:,} variants were not tried: {search.rounds[-1].reason}"
        warnings.append(JobWarning(code="variants_untried", message=message))
    comparison = FollowUp(
        verb="compare-runs",
        request={"baseline": baseline_ref, "variant": best.recipe_ref, "inputs": search.inputs_ref},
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
    perform=tune_recipe,
)
