"""Cases in Markdown or plain text: under headings or labels, in a table, or in a Gherkin block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from case_planner.cases import Case, Step
from case_planner.loading import features, tables
from case_planner.loading.sections import (
    MARKER,
    Section,
    items,
    labelled,
    row_text,
    section_hinted,
    section_of,
    unmarked,
)

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "lheading", "reference"])
_ID_AND_TITLE = re.compile(r"([A-Za-z]+[-_]?[\w-]*\d)\s*(?:[:：.、–—-]\s*|\s+)(.+)", re.ASCII)
_STEP_HEADING = re.compile(r"(?:step\s*|步骤\s*)\d+\s*[.:：、)-]?\s*(.*)", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"\A---\n((?:\w[^\n]*:[^\n]*\n(?:[ -][^\n]*\n)*)+)---\n")


@dataclass
class Block:
    kind: Literal["heading", "section", "text", "numbered", "table", "feature"]
    text: str = ""
    level: int = 0
    """Of a heading, and of a section that a heading opens."""
    section: Section | None = None
    rows: tables.Rows = field(default_factory=list)


def read_markdown(text: str) -> list[Case]:
    text = re.sub(r"(?ms)^<!--(?:(?!<!--).)*?-->[ \t]*$", "", text)
    text = _FRONT_MATTER.sub(lambda match: re.sub(r"(?m)^(?=\w)", "\n", match[1]), text)
    text = re.sub(r"(?m)^(#{1,6})(?=[\u4e00-\u9fff])", r"\1 ", text)
    text = re.sub(r"(?m)^(\S.*)\n={3,}[ \t]*$", r"# \1", text)
    blocks = [block for node in SyntaxTreeNode(_PARSER.parse(text)).children for block in _blocks(node)]
    whole = [case for block in blocks for case in _whole_cases(block)]
    shared, *parts = _split([block for block in blocks if not _whole_cases(block)])
    common = _case(shared)
    cases = [*whole, *map(_case, parts)]
    if not cases:
        return [common]
    for case in cases:
        case.preconditions[:0] = common.preconditions
    return [common, *cases] if common.steps else cases


def _whole_cases(block: Block) -> list[Case]:
    if block.kind == "feature":
        return features.read_feature(block.text)
    if block.kind == "table" and not _is_vertical(block.rows):
        sections = {section_of(name) or section_hinted(name) for name in block.rows[0]}
        if sections & {"id", "title", "preconditions"}:
            return tables.read_table(block.rows) or []
    return []


def _split(blocks: list[Block]) -> list[list[Block]]:
    """What comes before the first case, and then each case. A text of one case is all in the first part."""
    heads: list[int] = []
    above: list[int] = []
    for index, block in enumerate(blocks):
        if block.kind == "heading":
            above = [*(each for each in above if blocks[each].level < block.level), index]
        elif _opens_steps(block):
            owners = [each for each in above if not block.level or blocks[each].level < block.level] or above
            heads += [owner for owner in owners[-1:] if owner not in heads]
    if len(heads) < 2:
        return [blocks]
    # A heading beside those of the cases starts a case too, if it has a case's parts and only lacks steps.
    level = blocks[heads[0]].level
    starts = [
        i
        for i, block in enumerate(blocks)
        if i in heads or (block.kind == "heading" and block.level <= level)
    ]
    parts = [(start, blocks[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    cases = [
        (start, part)
        for start, part in parts
        if start in heads
        or (part[0].level == level and any(block.section in ("preconditions", "expected") for block in part))
    ]
    return [blocks[: cases[0][0]], *(part for _, part in cases)]


def _opens_steps(block: Block) -> bool:
    if block.kind == "table":
        names = [row[0] for row in block.rows] if _is_vertical(block.rows) else block.rows[0]
        return "steps" in map(section_of, names)
    return block.section == "steps"


def _case(blocks: list[Block]) -> Case:
    case = Case()
    has_steps = any(map(_opens_steps, blocks))
    section: Section | None = None
    level, subheading = 0, ""
    in_step_heading = False
    for block in blocks:
        if block.kind == "section":
            # `Expected:` between steps is the result of the one above it.
            section, level, subheading = block.section, block.level or level, ""
            in_step_heading = bool(block.text)
            case.steps += [Step(text=block.text.strip())] if block.text else []
        elif block.kind == "heading":
            if not case.title and not case.steps:
                case.title, section = block.text, None
            elif not (section and 0 < level < block.level):
                section, subheading = None, block.text
        elif block.kind == "table":
            _add_table(case, section, block.rows)
        elif section in ("id", "title"):
            setattr(case, section, block.text)
            section = None
        elif section == "steps" and in_step_heading:
            case.steps[-1].text = f"{case.steps[-1].text}\n{block.text}".strip()
        elif block.kind == "numbered" and not has_steps and section is None:
            _add(case, "steps", block.text)
        else:
            _add(case, section, f"{subheading}: {block.text}" if subheading else block.text)
    if match := _ID_AND_TITLE.fullmatch(case.title):
        case.id = case.id or match[1]
    return case


def _add(case: Case, section: Section | None, text: str) -> None:
    if section == "steps":
        step = Step(text="")
        for line in text.split("\n"):
            label = labelled(unmarked(line))
            if label and label[0] == "expected":
                step.expected.append(label[1])
            elif step.expected:
                step.expected[-1] = f"{step.expected[-1]}\n{line}".strip()
            else:
                step.text = f"{step.text}\n{line}".strip()
        if step.text or not case.steps:
            case.steps.append(step)
        else:
            case.steps[-1].expected += step.expected
    elif section == "preconditions":
        case.preconditions.append(text)
    else:
        (case.expected if section == "expected" else case.notes).append(text)


def _add_table(case: Case, section: Section | None, rows: tables.Rows) -> None:
    if _is_vertical(rows):
        for name, value in rows[section_of(rows[0][0]) is None :]:
            if (part := section_of(name)) in ("id", "title"):
                setattr(case, part, value)
            elif part in ("preconditions", "steps", "expected"):
                for text in items(value):
                    _add(case, part, text)
            elif value:
                case.notes.append(row_text([name], [value]))
    elif (found := tables.read_table(rows)) is not None and (
        section != "preconditions" or len(list(filter(section_of, rows[0]))) > 1
    ):
        for each in found:
            case.steps += each.steps
            case.expected += each.expected
            case.notes += each.notes
    else:
        for row in rows[1:]:
            if section == "steps" and case.steps:
                case.steps[-1].text += f"\n{row_text(rows[0], row)}"
            else:
                _add(case, section, row_text(rows[0], row))


def _is_vertical(rows: tables.Rows) -> bool:
    """Names on the left and values on the right."""
    return len(rows[0]) == 2 and any(section_of(row[0]) in ("steps", "preconditions") for row in rows[1:])


def _blocks(node: SyntaxTreeNode) -> Iterator[Block]:
    if node.type == "heading":
        yield from _heading(node.children[0].content, int(node.tag[1]))
    elif node.type == "table":
        yield Block("table", rows=_rows(node))
    elif node.type == "fence":
        is_feature = features.is_gherkin(node.content)
        yield Block("feature", node.content) if is_feature else Block("text", _text(node))
    elif node.type == "paragraph":
        yield from _paragraph(node.children[0].content)
    elif node.type in ("bullet_list", "ordered_list"):
        for item in node.children:
            yield from _item(item, numbered=node.type == "ordered_list")
    else:
        for child in node.children:
            yield from _blocks(child)


def _heading(text: str, level: int) -> Iterator[Block]:
    if match := _STEP_HEADING.fullmatch(text):
        yield Block("section", match[1] or " ", level, "steps")
    elif (section := section_of(text)) in ("preconditions", "steps", "expected"):
        yield Block("section", level=level, section=section)
    elif (label := labelled(text)) and label[0] in ("preconditions", "steps", "expected"):
        yield Block("section", level=level, section=label[0])
        yield from _paragraph(label[1])
    else:
        yield Block("heading", label[1] if label and label[0] in ("id", "title") else text, level)


def _item(item: SyntaxTreeNode, *, numbered: bool) -> Iterator[Block]:
    first, *rest = _text(item).split("\n")
    label = labelled(first)
    if label and not numbered and not (label[0] == "expected" and label[1] and not rest):
        for child in item.children:  # `- Steps:` above a list of its own.
            yield from _blocks(child)
        return
    if label and not numbered:
        yield Block("section", section="expected")
        first = label[1]
    # With no blank line above it, the next label reads as part of the last item.
    stop = next((i for i, line in enumerate(rest) if _opens_section(line, item)), len(rest))
    if text := "\n".join([re.sub(r"^(\[[ xX]\] (\d+\. )?|- )", "", first), *rest[:stop]]).strip():
        yield Block("numbered" if numbered else "text", text)
    yield from _paragraph("\n".join(rest[stop:]))


def _opens_section(line: str, item: SyntaxTreeNode) -> bool:
    label = labelled(line)
    if label and label[0] == "expected" and label[1]:  # A step's own result, unless that step is the last.
        return item.next_sibling is None and not any(
            labelled(each) for other in item.siblings[:-1] for each in _text(other).split("\n")
        )
    is_bold = line.startswith(("**", "__", "【"))
    return bool(label and (is_bold or label[0] in ("preconditions", "steps", "expected")))


def _paragraph(text: str) -> Iterator[Block]:
    """A label or a marker such as `2、` starts something new. Any other line goes on from the one above."""
    open_block: Block | None = None
    for line in filter(None, map(str.strip, text.split("\n"))):
        if label := labelled(line):
            yield Block("section", section=label[0])
            open_block = None
            if label[0] in ("id", "title", "number", "data", "note"):
                yield Block("text", label[1] if label[0] in ("id", "title") else line)
                continue
            line = label[1]
        if open_block and not MARKER.match(line) and not re.match(r"[*_]*\w[\w ]{0,20}[*_]*[:：]", line):
            open_block.text += f"\n{line}"
            continue
        for part in items(line) if MARKER.match(line) else filter(None, [line]):
            yield (open_block := Block("numbered" if MARKER.match(line) else "text", part))


def _text(node: SyntaxTreeNode) -> str:
    """As it was typed, so that `*` and `\\` in test data stay."""
    if node.type == "inline":
        return "\n".join(map(str.strip, node.content.split("\n")))
    if node.type == "fence":
        return f"```{node.info}\n{node.content}```"
    if node.type == "table":
        header, *body = _rows(node)
        return "\n".join(row_text(header, row) for row in body)
    mark = "- " if node.type in ("bullet_list", "ordered_list") else ""
    return "\n".join(mark + _text(child) for child in node.children)


def _rows(table: SyntaxTreeNode) -> tables.Rows:
    return [[_text(cell) for cell in row.children] for part in table.children for row in part.children]
