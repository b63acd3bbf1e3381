"""Cases in Gherkin: one for each scenario, and for each row of an outline's examples."""

import re
from typing import Any

from gherkin import Compiler, Parser
from gherkin.errors import ParserError
from verbfleet import Refusal

from case_planner.base import clip
from case_planner.cases import Case, Step
from case_planner.loading.sections import row_text

_OPENING = re.compile(r"\s*(Feature:|功能[:：])")
_CHINESE_KEYWORD = re.compile(r"^([ \t]*(?:功能|背景|规则|场景大纲|剧本大纲|场景|剧本|例子))：", re.MULTILINE)
_SCENARIO = re.compile(r"^[ \t]*(Scenario( Outline)?|Example|场景(大纲)?|剧本(大纲)?)[:：]", re.MULTILINE)


def is_gherkin(text: str) -> bool:
    return bool(_OPENING.match(_first_line(text)) and _SCENARIO.search(text))


def read_feature(text: str) -> list[Case]:
    from gherkin.token_matcher import TokenMatcher
    from gherkin.token_scanner import TokenScanner

    matcher = TokenMatcher("zh-CN" if _first_line(text).startswith("功能") else "en")
    try:
        # The newline keeps the scanner from taking a one-line text for the path of a file.
        scanner = TokenScanner(_CHINESE_KEYWORD.sub(r"\1:", text) + "\n")
        document: Any = Parser().parse(scanner, matcher)
    except ParserError as error:
        raise Refusal(f"it is not valid Gherkin: {clip(str(error), 400)}") from None
    keywords = dict(_keywords(document))
    return [_case(pickle, keywords) for pickle in Compiler().compile(document | {"uri": ""})]


def _case(pickle: Any, keywords: dict[str, str]) -> Case:
    """`Given` states a precondition, `When` a step, and `Then` what the step before it should do."""
    ids = [match[1] for tag in pickle["tags"] if (match := re.fullmatch(r"@id[:=](.+)", tag["name"]))]
    case = Case(id=ids[-1] if ids else "", title=pickle["name"])
    for step in pickle["steps"]:
        text = "\n".join(
            [keywords[step["astNodeIds"][0]] + step["text"], *_argument(step.get("argument", {}))]
        )
        if step["type"] == "Outcome":
            (case.steps[-1].expected if case.steps else case.expected).append(text)
        elif step["type"] == "Context" and not case.steps:
            case.preconditions.append(text)
        else:
            case.steps.append(Step(text=text))
    return case


def _argument(argument: Any) -> list[str]:
    lines = [argument["docString"]["content"]] if "docString" in argument else []
    rows = [[cell["value"] for cell in row["cells"]] for row in argument.get("dataTable", {}).get("rows", [])]
    if len(rows) > 1 and len(rows[0]) > 2:
        return [*lines, *(row_text(rows[0], row) for row in rows[1:])]
    # Two columns may as well be names and values, so such a table stays as it was written.
    return [*lines, *(f"| {' | '.join(row)} |" for row in rows)]


def _keywords(node: Any) -> list[tuple[str, str]]:
    """Each step's keyword by its id. The compiler drops them, and a reader needs them."""
    if isinstance(node, dict) and "keywordType" in node:
        return [(node["id"], node["keyword"].removeprefix("* "))]
    parts = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [pair for part in parts for pair in _keywords(part)]


def _first_line(text: str) -> str:
    lines = (line.strip() for line in text.split("\n"))
    return next((line for line in lines if line and line[0] not in "#@"), "")
