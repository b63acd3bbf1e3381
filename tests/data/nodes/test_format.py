import random

from markdown_it import MarkdownIt

from tests.support.node_calls import call

PIECES = [
    *"|`*_~<>[]()!\\#&$ \n\r\tab",
    "<script>",
    "\xa0",
    "&amp;",
    "[a](b)",
    "![a](b)",
    "<http://a>",
    "__",
    "\r\n",
]
NO_ROWS = {"columns": [], "rows": []}


def shown_texts(report):
    """What a reader sees of each heading, list item and cell. Markup other than the report's own fails."""
    texts = []
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report):
        assert token.type != "html_block"
        if token.type == "inline":
            assert {child.type for child in token.children} <= {
                "text",
                "code_inline",
                "strong_open",
                "strong_close",
            }
            texts.append("".join(child.content for child in token.children))
    return texts


def test_users_text_is_shown_as_typed_wherever_it_stands():
    r = random.Random(4)
    for _ in range(300):
        text = "".join(r.choices(PIECES, k=r.randint(1, 6)))
        table = {"columns": [text], "rows": [{text: text}]}
        outputs = call("format.markdown_report", table, {text: text}, title=text)
        shown = [text, "Headline Metrics", f"{text}: {text}", "Summary Table", text, text]
        assert shown_texts(outputs["report_md"]) == shown
        assert len(outputs["digest_line"].splitlines()) == 1


def test_a_terminal_is_sent_no_control_characters():
    outputs = call("format.markdown_report", NO_ROWS, {"k": "\x1b[2J\x9b"}, title="\x07")
    assert (outputs["report_md"].replace("\n", "") + outputs["digest_line"]).isprintable()


def test_the_digest_line_counts_the_rows_shown():
    table = {"columns": ["n"], "rows": [{"n": 1}, {"n": 2}, {"n": 3}]}
    outputs = call("format.markdown_report", table, {}, max_rows=2)
    assert outputs["digest_line"] == "Pipeline Report: 2 group(s) []"
    assert outputs["report_md"].endswith("| 1 |\n| 2 |\n")
    assert outputs["notes"] == ["The report shows the first 2 of 3 rows (max_rows)."]


def test_context_is_shown_only_for_an_object_with_something_in_it():
    reports = [
        call("format.markdown_report", NO_ROWS, {}, context)["report_md"]
        for context in ({}, [1], {"b": None, "a": [1]})
    ]
    assert ["Decision Context" in report for report in reports] == [False, False, True]
    assert "- **a**: `[1]`\n- **b**: `null`\n" in reports[2]
