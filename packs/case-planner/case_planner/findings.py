"""What the gate can find."""

from typing import Literal

from case_planner.base import Model

Code = Literal[
    "unsourced_value",
    "unknown_reference",
    "missing_argument",
    "unknown_argument",
    "unsendable_value",
    "duplicate_name",
    "cycle",
    "no_tool",
    "unknown_step",
    "step_uncovered",
    "not_business_only",
    "tool_refused",
    "tool_unavailable",
    "blocked",
]


class Finding(Model):
    code: Code
    at: str
    """An entity, a step, an argument of one, or a passage: `buyer`, `step 2.amount`, `precondition 1`."""
    message: str

    @property
    def repairable(self) -> bool:
        """Whether another parse-case answer could clear it."""
        return self.code not in ("tool_unavailable", "blocked")

    def diagnostic(self) -> dict[str, str]:
        return {"code": self.code, "at": self.at, "message": f"{self.at}: {self.message}"}
