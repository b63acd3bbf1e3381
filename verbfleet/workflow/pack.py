"""`Pack`: a distribution's own verbs, nodes and recipes."""

import inspect
import json
import re
import sys
import typing
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict

from verbfleet.errors import Misconfigured, TooLarge, VerbfleetError, WorkflowError
from verbfleet.sandbox.pack_code import PackCode, files_digest
from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.documents import read_document
from verbfleet.schemas.job import ROLES, Findings, Request, Role
from verbfleet.schemas.packs import GROUP, PackManifest, PackStatus, VerbInfo
from verbfleet.schemas.recipe import Recipe
from verbfleet.workflow.context import Context
from verbfleet.workflow.durable import run_workflow
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.pack_nodes import NodeSource
from verbfleet.workflow.references import is_reference, read_fields
from verbfleet.workflow.steps import Duration, describe, seconds_of
from verbfleet.workflow.values import Shape
from verbfleet.workflow.verb import Done, Ending, Verb

F = TypeVar("F", bound=Callable[[Flow, Any], Any])

NAME = re.compile(r"[a-z][a-z0-9_-]{0,29}")
VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,39}")
RESERVED_NAMES = ("verbfleet", "nodes")
OUTCOME = "complete"


class Pack:
    """Declare one at the top of a module, and name it in the entry-point group `verbfleet.packs`.

    Raise `version` whenever a workflow's calls change: a job stays with the version that began it.
    """

    def __init__(self, name: str, *, version: str) -> None:
        if _checked(name, "a pack's name") in RESERVED_NAMES:
            raise Misconfigured(f"a pack may not be called {name!r}")
        if not (isinstance(version, str) and VERSION.fullmatch(version)):
            raise Misconfigured(f"a pack's version is text such as '1' or '2.1.0', not {version!r}")
        self.name = name
        self.version = version
        self._module = sys._getframe(1).f_globals
        self._declared: dict[str, Callable[[], Verb[Any]]] = {}
        self._nodes_module: str | None = None
        self._recipes: dict[str, JsonObject] = {}

    def verb(
        self,
        name: str,
        *,
        role: Role = "submit",
        max_running_time: Duration = 3600,
        personal_data: bool = False,
    ) -> Callable[[F], F]:
        """Make `function(flow, request)` the verb `PACK.NAME`.

        Its annotations give the request and the product, and its docstring the summary. `role` is the least
        that may send it over HTTP. `max_running_time` does not count waiting. With `personal_data`, none of
        its steps uses the cache.
        """
        if callable(name):
            raise Misconfigured('write @pack.verb("name"), with the name of the verb')
        full_name = f"{self.name}.{_checked(name, 'the name of a verb')}"
        if role not in ROLES:
            raise Misconfigured(f"the role of {full_name} is one of {', '.join(ROLES)}, not {role!r}")

        def declare(function: F) -> F:
            if full_name in self._declared:
                raise Misconfigured(f"the verb {full_name} is declared twice")
            # Built later, so that an annotation may name a class further down the module.
            seconds = seconds_of(max_running_time)
            self._declared[full_name] = partial(self._verb, full_name, function, role, seconds, personal_data)
            return function

        return declare

    def nodes(self, module: str) -> None:
        """Add the nodes that a module of the pack's package declares, such as `"shop_pack.nodes"`.

        It is named and not imported, because node code runs only in the sandbox.
        """
        if not (isinstance(module, str) and module.startswith(f"{self._root.name}.") and self._root.is_dir()):
            raise Misconfigured(
                f"pack.nodes takes the name of a module in the pack's package, not {module!r}"
            )
        if self._nodes_module is not None:
            raise Misconfigured("call pack.nodes once, and import any further nodes into that module")
        self._nodes_module = module

    def recipe(self, recipe: Path | Mapping[str, Any]) -> None:
        """Add a recipe, or a JSON or YAML file of one. Requests name it as `PACK.ID`, by its `recipe_id`."""
        document = read_document(recipe, 8 << 20) if isinstance(recipe, Path) else dict(recipe)
        inner = document["recipe"] if isinstance(document.get("recipe"), dict) else document
        self._recipes[Recipe.read(inner).recipe_id] = document

    @cached_property
    def verbs(self) -> dict[str, Verb[Any]]:
        return {name: build() for name, build in self._declared.items()}

    @cached_property
    def sha256(self) -> str:
        """Of the pack's files, as they were when this was first asked."""
        return self.measure()

    def measure(self) -> str:
        return files_digest(self._root)

    @property
    def _root(self) -> Path:
        """The pack's top-level package, or its one module."""
        top = sys.modules.get(self._module["__name__"].partition(".")[0])
        if top is not None and getattr(top, "__file__", None) and hasattr(top, "__path__"):
            return Path(top.__path__[0]).absolute()
        return Path(self._module.get("__file__") or "<no file>").absolute()

    @cached_property
    def node_source(self) -> NodeSource | None:
        if self._nodes_module is None:
            return None
        code = PackCode(self.name, self._nodes_module, str(self._root), self.sha256)
        top = self._root.name
        own = (point.dist for point in entry_points(group=GROUP) if point.module.partition(".")[0] == top)
        return NodeSource.of(code, next(own, None))

    @property
    def status(self) -> PackStatus:
        return PackStatus(name=self.name, version=self.version, sha256=self.sha256)

    @cached_property
    def manifest(self) -> PackManifest:
        verbs = [verb.info for verb in self.verbs.values()]
        return PackManifest(
            name=self.name, version=self.version, sha256=self.sha256, verbs=verbs, recipes=self._recipes
        )

    def _verb(self, name: str, function: F, role: Role, seconds: float, personal_data: bool) -> Verb[Any]:
        request, product = _shapes(name, function)
        summary, _, description = inspect.cleandoc(function.__doc__ or name).partition("\n\n")
        info = VerbInfo(
            name=name,
            summary=" ".join(summary.split()),
            description=description,
            ready_outcome=OUTCOME,
            checks={},
            role=role,
            request_schema=request.schema,
            product_schema=product.output_schema,
        )

        def perform(_: Any, context: Context) -> Ending:
            code = self.status.model_dump(include={"name", "version", "sha256"})
            run = partial(_run, function, request, product, context)
            return run_workflow(context, code, run, personal_data=personal_data)

        return Verb(
            name,
            info.summary,
            _AnyRequest,
            Document,
            OUTCOME,
            seconds,
            {},
            perform,
            needs_verified_tools=False,
            role_for=lambda _: role,
            needs=f"{self.name}@{self.version}",
            described=info,
        )


class _AnyRequest(Request):
    model_config = ConfigDict(extra="allow")

    verification: Any = None


def _run(function: F, request: Shape, product: Shape, context: Context, flow: Flow) -> Done:
    name, document = context.verb.name, json.loads(context.claim.request)
    if references := {key: given for key, given in document.items() if is_reference(given)}:
        # In a step, since the jobs that they name may be deleted while this one waits.
        fields, personal = flow.step(
            "$output", lambda: read_fields(context.storage, references, request.schema)
        )
        document, flow.personal_data = document | fields, flow.personal_data or personal
    try:
        value = function(flow, request.parse(document, f"the {name} request"))
    except VerbfleetError:
        raise
    except (Exception, SystemExit) as error:
        raise WorkflowError(f"{name} raised {describe(error)}").with_traceback(error.__traceback__) from None
    text = product.dump(value, f"the product of {name}", round_trip=False)
    if (size := len(text.encode())) > (limit := context.resources.settings.max_request_bytes):
        message = f"the product of {name} has {size:,} bytes, and the limit is {limit:,}"
        raise WorkflowError(f"{message} (VERBFLEET_MAX_REQUEST_BYTES); use flow.save", code=TooLarge.code)
    return Done(Findings(outcome=OUTCOME, result=json.loads(text)))


def _shapes(name: str, function: Callable[..., Any]) -> tuple[Shape, Shape]:
    """Of the request and the product."""
    parameters = list(inspect.signature(function).parameters)
    if len(parameters) != 2 or inspect.iscoroutinefunction(function):
        raise Misconfigured(f"{name} must be a plain function of (flow, request); its steps may be async")
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError as error:
        raise Misconfigured(f"an annotation of {name} is not known: {error}") from None
    if not {parameters[1], "return"} <= hints.keys():
        raise Misconfigured(f"annotate the request and the return type of {name}, each with a Pydantic model")
    request, product = Shape(hints[parameters[1]]), Shape(hints["return"])
    if request.schema.get("type") != "object" or product.schema.get("type") not in ("object", "null"):
        raise Misconfigured(f"the request and the product of {name} must be objects, such as Pydantic models")
    if "meta" in request.schema.get("properties", {}):
        raise Misconfigured(f"the request of {name} has a field `meta`, which the fleet keeps for itself")
    return request, product


def _checked(name: str, what: str) -> str:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise Misconfigured(
            f"{what} has up to 30 small letters, digits, - and _, a letter first, unlike {name!r}"
        )
    return name
