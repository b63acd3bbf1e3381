"""The names that people give a case's parts, and the ways in which they number its lines."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from case_planner.cases import Step

Section = Literal["id", "title", "preconditions", "steps", "expected", "number", "data", "note"]

_NAMES: dict[Section, str] = {
    "id": "id, caseid, testid, testcaseid, tcid, key, issuekey, caseno, testcaseno, casenumber, "
    "用例编号, 用例id, 测试用例编号, 测试用例id, 案例编号, 测试编号, 编号",
    "title": "title, name, summary, case, testcase, casetitle, casename, testname, testtitle, testcasename, "
    "testcasetitle, scenario, testscenario, 标题, 名称, 用例标题, 用例名称, 用例名, 测试用例, 测试用例名称, "
    "测试标题, 案例名称, 测试点, 测试场景",
    "preconditions": "precondition, precond, prerequisite, prereq, setup, given, background, arrange, "
    "前置条件, 前提条件, 预置条件, 前提, 前置",
    "steps": "step, teststep, action, stepaction, testaction, stepdescription, procedure, testprocedure, "
    "stepstoreproduce, stepstoexecute, stepsstep, stepsseparated, testscriptstepbystepstep, when, act, "
    "步骤, 测试步骤, 操作步骤, 执行步骤, 用例步骤, 步骤描述, 操作, 操作描述",
    "expected": "expected, expectedresult, expectedoutcome, expectedbehavior, expectedbehaviour, "
    "expectation, stepexpected, stepsexpectedresult, testscriptstepbystepexpectedresult, then, "
    "assert, assertion, 预期, 预期结果, 期望, 期望结果, 预期输出",
    "number": "#, no, number, stepno, step#, stepnumber, 序号, 步骤号, 步骤编号, 步骤序号",
    "data": "data, testdata, input, inputdata, testscriptstepbysteptestdata, 测试数据, 输入数据, 输入",
    "note": "note, comment, remark, description, objective, purpose, priority, status, actual, actualresult, "
    "postcondition, cleanup, teardown, 备注, 说明, 优先级, 实际结果, 后置条件",
}
_SECTIONS = {name: section for section, names in _NAMES.items() for name in names.split(", ")}
_HINTS: dict[Section, str] = {
    "expected": r"\bexpected\b|预期|期望",
    "preconditions": r"\bpre-?conditions?\b|前置|前提",
    "steps": r"\bsteps\b|步骤",
}
_NUMERALS = "一二三四五六七八九十"

MARKER = re.compile(
    r"\s*(?:[-*+•]\s+|[①-⑳]\s*"
    rf"|(?:step\s*|步骤\s*|第)[\d{_NUMERALS}]+步?\s*[.:：、，)）-]\s*"
    r"|[(（\[]\d{1,3}[)）\]]\s*|\d{1,3}\s*(?:[、)）]|[.．](?!\d))\s*)",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[*_]*(?:【([^】]{1,30})】[:：]?|([^:：\n]{1,40}?)[*_]*[:：])(?:[*_]+(?=\s|$)|\*\*)?\s*")


@lru_cache(maxsize=4096)
def section_of(name: str) -> Section | None:
    """What a heading or a column holds: `Pre-conditions`, `2. Test steps`, `预期结果（必填）`."""
    plain = unicodedata.normalize("NFKC", name).lower().removeprefix("custom_")
    plain = re.sub(rf"^[\d{_NUMERALS}.]+[.、)\s]", "", plain.strip())
    for spelling in (plain, re.sub(r"\(.*\)", "", plain)):
        word = re.sub(r"[^\w#]|_", "", spelling)
        if found := _SECTIONS.get(word) or _SECTIONS.get(word.removesuffix("s")):
            return found
    return None


def section_hinted(name: str) -> Section | None:
    """For a column whose name only has a known word in it, such as `Expected engine status`."""
    if re.match(r"(?i)\W*(id|编号)\b", name):
        return "id"
    return next((section for section, words in _HINTS.items() if re.search(words, name, re.IGNORECASE)), None)


def labelled(line: str) -> tuple[Section, str] | None:
    """The section that a line such as `**Steps:** pay` or `**Steps**` opens, and the rest of the line."""
    if (match := _LABEL.match(line)) and (section := section_of(match[1] or match[2])):
        return section, line[match.end() :]
    section = None if MARKER.match(line) else section_of(line)
    return (section, "") if section in ("preconditions", "steps", "expected") else None


def unmarked(line: str) -> str:
    marker = MARKER.match(line)
    return line[marker.end() if marker else 0 :].strip()


def items(cell: str) -> list[str]:
    """A cell's numbered items or, if it has none, its lines."""
    return [text for _, text in _numbered(cell)]


def paired(steps: str, expected: str) -> tuple[list[Step], list[str]]:
    """Steps with the results that bear their numbers, and the results that are for the whole case."""
    actions, results = _numbered(steps), _numbered(expected)
    found = [Step(text=text) for _, text in actions]
    by_number = {number: step for (number, _), step in zip(actions, found, strict=True) if number}
    numbers = [number for number, _ in results]
    # Results 1 and 2 beside three steps are a list of their own. Results 2 and 3 are those steps'.
    is_own_list = len(results) != len(actions) and numbers == list(range(1, len(results) + 1))
    if is_own_list or not all(number in by_number for number in numbers):
        return found, [text for _, text in results]
    for number, text in results:
        by_number[number].expected.append(text)
    return found, []


def _numbered(cell: str) -> list[tuple[int, str]]:
    lines = [line for line in re.split(r"\r\n?|\n|<br\s*/?>", cell) if line.strip()]
    if len(lines) == 1:
        lines = _split_run_on(lines[0])
    found: list[tuple[int, str]] = []
    for line in lines:
        marker = MARKER.match(line)
        digits = re.search(r"\d+", unicodedata.normalize("NFKC", marker[0])) if marker else None
        if found and found[-1][0] and not digits:
            found[-1] = (found[-1][0], f"{found[-1][1]}\n{line.strip()}".strip())
        else:
            found.append((int(digits[0]) if digits else 0, unmarked(line)))
    return [(number, text) for number, text in found if text]


def _split_run_on(line: str) -> list[str]:
    """`1. Pay 2. Refund` on one line."""
    starts: list[int] = []
    for match in re.finditer(r"(?:^|(?<=[\s;；。]))(\d{1,2})(?:[、)）]|\.(?!\d))(?=\s*\S)", line):
        if int(match[1]) == len(starts) + 1:
            starts.append(match.start())
        elif starts and int(match[1]) == len(starts) > 1:  # In `1. Order 2. 2. Pay` the first is an amount.
            starts[-1] = match.start()
    if not starts or line[: starts[0]].strip():
        return [line]
    return [line[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def row_text(header: list[str], row: list[str]) -> str:
    """A row of a table of data, as one line."""
    cells = zip([*header, *[""] * len(row)], row, strict=False)
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)
