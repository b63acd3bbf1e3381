"""`case-executable.md`: the case with its real values, in business words only."""

import re
from typing import Any

from case_planner.answers import Action
from case_planner.base import Json, as_text, clip, leaves, lookup
from case_planner.cases import Case
from case_planner.draft import Draft, Part
from case_planner.findings import Finding
from case_planner.quotes import Sources
from case_planner.technical import technical

ENGLISH = {
    "preconditions": "Preconditions",
    "data": "Test data",
    "steps": "Steps",
    "results": "Expected results",
    "notes": "Notes",
    "expected": "Expected: ",
    "manual": "By hand",
    "elsewhere": "(see the manifest)",
}
CHINESE = {
    "preconditions": "前置条件",
    "data": "测试数据",
    "steps": "测试步骤",
    "results": "预期结果",
    "notes": "备注",
    "expected": "预期：",
    "manual": "手工执行",
    "elsewhere": "（见清单）",
}
_PLACEHOLDER = re.compile(r"\$?\{\{?\s*([^{}\s.]+)\.([^{}\s]+?)\s*\}?\}")


def passages(case: Case) -> dict[str, str]:
    """The case's texts by their places, which are what `wording` and findings name."""
    found = {"title": case.title or case.id}
    found |= {f"precondition {n}": text for n, text in enumerate(case.preconditions, 1)}
    for number, step in enumerate(case.steps, 1):
        found[f"step {number}"] = step.text
        found |= {f"step {number} expected {n}": text for n, text in enumerate(step.expected, 1)}
    return found | {f"expected {n}": text for n, text in enumerate(case.expected, 1)}


class Document:
    """Test data that is an address or a path is left to the manifest. In prose, one is a finding."""

    def __init__(self, draft: Draft, sources: Sources) -> None:
        self._draft = draft
        self._sources = sources
        prose = "".join(draft.case.passages)
        self._words = CHINESE if len(re.findall(r"[\u4e00-\u9fff]", prose)) * 5 > len(prose) else ENGLISH
        self._passages = passages(draft.case)
        self._entities = {part.place: part.values for part in draft.entities}
        data = (
            leaf for part in (*draft.entities, *draft.actions) for leaf in leaves(part.arguments).values()
        )
        self._withheld = sorted(
            {x for x in data if isinstance(x, str) and technical(x)}, key=lambda x: (-len(x), x)
        )
        self.findings: list[Finding] = []
        self.text = self._render()

    def _render(self) -> str:
        case = self._draft.case
        for place in self._draft.judgment.reading.wording.keys() - self._passages.keys():
            self.findings.append(
                Finding(code="unknown_step", at=place, message="`wording` names no passage of the case")
            )
        title = " ".join(self._passage("title").split())
        # A note such as `Environment: https://…` is about where the case was run, and is left out.
        notes = [note for note in map(self._filled, case.notes) if not technical(note)]
        sections = {
            "preconditions": [
                _item(self._passage(f"precondition {n + 1}")) for n in range(len(case.preconditions))
            ],
            "data": [line for part in self._draft.entities for line in self._entity(part)],
            "steps": [line for n in range(len(case.steps)) for line in self._step(n + 1)],
            "results": [_item(self._passage(f"expected {n + 1}")) for n in range(len(case.expected))],
            "notes": [_item(_inert(note)) for note in notes],
        }
        blocks = [
            f"## {self._words[name]}\n\n" + "\n".join(lines) for name, lines in sections.items() if lines
        ]
        return "\n\n".join([f"# {title}", *blocks]) + "\n"

    def _entity(self, part: Part) -> list[str]:
        heading = self._checked(part.place, f"{_literal(part.place)} ({_literal(part.given.type)})")
        return [_item(heading), *(_item(line, depth=2) for line in self._values(part.values))]

    def _step(self, number: int) -> list[str]:
        marker = f"{number}. "
        below = [self._words["manual"]] if number in self._draft.manual_steps else []
        for part in self._draft.actions:
            if isinstance(part.given, Action) and part.given.step == number:
                below += self._values(part.arguments)
        for n in range(len(self._draft.case.steps[number - 1].expected)):
            below.append(self._words["expected"] + self._passage(f"step {number} expected {n + 1}"))
        return [
            _item(self._passage(f"step {number}"), marker),
            *(_item(line, depth=len(marker)) for line in below),
        ]

    def _values(self, values: Json) -> list[str]:
        lines = []
        for name, value in leaves(values).items():
            if value is not None and not technical(name):
                line = f"{_literal(name)}: {_literal(value)}"
                is_technical = technical(line) or technical(f"{name.replace('_', ' ')}: {as_text(value)}")
                lines.append(f"{_literal(name)}: {self._words['elsewhere']}" if is_technical else line)
        return lines

    def _passage(self, place: str) -> str:
        text = self._draft.judgment.reading.wording.get(place)
        if text is not None and place not in self._draft.judgment.worded_by_user:
            for token in self._sources.lacking(_PLACEHOLDER.sub("", text)):
                message = f"its wording has {token!r}, which is in no source"
                self.findings.append(Finding(code="unsourced_value", at=place, message=message))
        return self._checked(place, _inert(self._filled((text or "").strip() or self._passages[place])))

    def _filled(self, text: str) -> str:
        def value_of(match: re.Match[str]) -> str:
            try:
                value = as_text(lookup(self._entities[match[1]], match[2]))
            except LookupError:
                return match[0]
            return self._words["elsewhere"] if technical(value) else _literal(value)

        for value in self._withheld:
            text = text.replace(value, self._words["elsewhere"])
        return _PLACEHOLDER.sub(value_of, text)

    def _checked(self, place: str, text: str) -> str:
        if found := technical(text):
            message = f"it holds {found[0]} ({clip(found[1], 80)}); give business words for it in `wording`"
            self.findings.append(Finding(code="not_business_only", at=place, message=message))
        return text


def _item(text: str, marker: str = "- ", depth: int = 0) -> str:
    return " " * depth + marker + text.replace("\n", "\n" + " " * (depth + len(marker)))


def _inert(text: str) -> str:
    """The case's own Markdown stays, but a tag in it is shown and not obeyed."""
    return re.sub(r"(?s)(?<![`\\])(`+)(?!`).+?(?<!`)\1(?!`)|\\.|<(?=[A-Za-z/!?])", _escaped, text)


def _escaped(match: re.Match[str]) -> str:
    return "\\<" if match[0] == "<" else match[0]


def _literal(value: Any) -> str:
    """A value that Markdown shows just as it is."""
    text = re.sub(r"[\x00-\x1f\x7f]", lambda match: ascii(match[0])[1:-1], as_text(value)) or '""'
    if not re.search(r"[*`<>\[\]\\&~$|]|(?<![^\W_])_|^[\s#+]|^- |\s$", text):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"
