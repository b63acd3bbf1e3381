"""Finds a wrong column or type from schemas alone, before any query has run."""

from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.engine.run.executor_client import ENTRY, ExecutorClient
from verbfleet.engine.run.state import RunState
from verbfleet.schemas.canonical import JsonObject

SQL_TYPES = {"boolean": "BOOLEAN", "integer": "BIGINT", "float": "DOUBLE", "text": "VARCHAR"}


def running_order(plan: Plan) -> list[PlanStep]:
    """First the steps that no query leads to. Once they have run, the queries' schemas are known."""
    if not plan.uses_files:
        return list(plan.steps.values())
    queries = {step_id for step_id, step in plan.steps.items() if step.contract.takes_sql}
    return sorted(
        plan.steps.values(), key=lambda s: bool(queries & {s.step_id, *ancestors(plan.parents, s.step_id)})
    )


class SchemaCheck:
    def __init__(self, run: RunState, executor: ExecutorClient) -> None:
        self._run = run
        self._executor = executor
        self._checked: set[str] = set()

    def before(self, current: PlanStep) -> None:
        """Check every later step whose inputs' schemas are known by now, or follow from those that are."""
        schemas = self._known_schemas()
        # Whether the types of each table are sure. Those of records yet to be made depend on their cells.
        derived = dict.fromkeys(schemas, True)
        steps = []
        for step in self._run.plan.steps.values():
            names = [
                *(source.name for source in step.wired.values()),
                *(ENTRY + port.name for port in step.entries),
            ]
            is_known = all(name in derived and (derived[name] or not step.gives_datasets) for name in names)
            if is_known and step.step_id not in self._run.found and step.contract.origin == "builtin":
                steps.append(step)
                derived |= {port.name: step.gives_datasets for port in step.outputs}
        if {step.step_id for step in steps} - self._checked - {current.step_id}:
            self._executor.check(steps, schemas)
        self._checked |= {step.step_id for step in steps}

    def _known_schemas(self) -> JsonObject:
        schemas = {
            ENTRY + name: {"columns": m["columns"]} for name, m in self._run.inputs["manifests"].items()
        }
        for step_id, found in self._run.found.items():
            for port in self._run.plan.steps[step_id].outputs:
                kinds = found["shapes"][port.port].get("columns")
                if kinds and "mixed" not in kinds.values():
                    columns = [
                        {"name": name, "type": SQL_TYPES.get(kind, kind)} for name, kind in kinds.items()
                    ]
                    schemas[port.name] = {"columns": columns}
        return schemas
