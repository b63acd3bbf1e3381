"""Nodes that work on plain text."""

import re

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.nodes.ingest import ENCODING_PARAM
from verbfleet.data.ports import Outputs
from verbfleet.data.records.regex_matches import match_records, unify_line_ends
from verbfleet.data.steps import note
from verbfleet.schemas.contract import Param, Port


@node(
    "text.normalize_whitespace",
    inputs=[Port("raw_text", "text", "Any text, such as notes or a log.")],
    outputs=[
        Port("clean_text", "text", "The tidied text."),
        Port("text_stats", "metrics", "`char_count`, `line_count` and `word_count` of the tidied text."),
    ],
    params=[
        Param("lowercase", "bool", "Put the text in lower case.", False),
        Param("collapse_blank_lines", "bool", "Leave out blank lines.", True),
        ENCODING_PARAM,
    ],
    tests=[
        SelfTest(
            "tidies_lines",
            {"raw_text": "  Pump\t \tON \r\n\r\nvalve  shut\r"},
            {
                "clean_text": "Pump ON\nvalve shut",
                "text_stats": {"char_count": 18, "line_count": 2, "word_count": 4},
            },
        ),
        SelfTest(
            "keeps_blank_lines_if_asked",
            {"raw_text": "A\n \nB\n"},
            {"clean_text": "a\n\nb", "text_stats": {"char_count": 4, "line_count": 3, "word_count": 2}},
            {"lowercase": True, "collapse_blank_lines": False},
        ),
    ],
)
def normalize_whitespace(raw_text: str, *, lowercase: bool, collapse_blank_lines: bool, **_: str) -> Outputs:
    """Tidy the spaces and line ends of a text.

    CRLF and CR become LF, each run of spaces and tabs becomes one space, and lines are trimmed. The result
    has no final newline.
    """
    spaced = re.sub("  +", " ", unify_line_ends(raw_text).replace("\t", " "))
    lines = [line.strip() for line in (spaced.lower() if lowercase else spaced).split("\n")]
    text = "\n".join(filter(None, lines) if collapse_blank_lines else lines).rstrip("\n")
    stats = {
        "char_count": len(text),
        "line_count": text.count("\n") + 1 if text else 0,
        "word_count": sum(len(line.split()) for line in lines),
    }
    return {"clean_text": text, "text_stats": stats}


@node(
    "text.regex_extract",
    inputs=[Port("clean_text", "text", "The text to search.")],
    outputs=[
        Port("rows", "records", "A record per match."),
        Port("extract_stats", "metrics", "`match_count`."),
    ],
    params=[
        Param(
            "pattern",
            "str",
            "A regular expression; named groups become columns.",
            required=True,
            format="regex",
        ),
        Param("record_prefix", "str", "What each `doc_id` begins with, unless a group has that name.", "doc"),
        ENCODING_PARAM,
    ],
    tests=[
        SelfTest(
            "types_named_groups",
            {"clean_text": "pump 07 ran 12\nfan 08 ran 3"},
            {
                "rows": [
                    {"unit": "07", "hours": 12, "match_index": 0, "doc_id": "run_1"},
                    {"unit": "08", "hours": 3, "match_index": 1, "doc_id": "run_2"},
                ],
                "extract_stats": {"match_count": 2},
            },
            {"pattern": r"(?P<unit>\d+) ran(?P<hours>.+)$", "record_prefix": "run"},
        ),
        SelfTest(
            "lists_unnamed_groups",
            {"clean_text": "a=1"},
            {
                "rows": [{"match": "a=1", "groups": ["a", "1", None], "match_index": 0, "doc_id": "doc_1"}],
                "extract_stats": {"match_count": 1},
            },
            {"pattern": r"(\w)=(\d)(!)?"},
        ),
    ],
)
def regex_extract(clean_text: str, *, pattern: str, record_prefix: str, **_: str) -> Outputs:
    """Make a record of each match of a regular expression.

    The pattern is in Python's `re` dialect, and `^` and `$` match at each line. Named groups are trimmed
    and typed by whole column, as CSV cells are. `match_index` counts from 0, and `doc_id` is
    `<record_prefix>_<match_index + 1>` unless a group has that name. A pattern with no named groups gives
    `match` and the list `groups`, as text.

    CRLF and CR are read as LF unless the pattern itself looks for a CR. If the pattern begins with `^`, a
    warning counts the lines that it did not match.
    """
    if "\r" in clean_text and not re.search(r"\r|\\(?:r|x0[dD]|u000[dD]|015)", pattern):
        note("read CRLF and CR line ends as LF")
        clean_text = unify_line_ends(clean_text)
    rows = match_records(re.compile(pattern, re.MULTILINE), clean_text, record_prefix)
    return {"rows": rows, "extract_stats": {"match_count": rows.height}}
