"""Renders a report. Any node may have written it, so raw HTML and images are off and links are vetted."""

import re

from markdown_it import MarkdownIt
from markupsafe import Markup

SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
HEADINGS_ABOVE = 2


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return SAFE_LINK.match(url) is not None


_parser = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


def render_markdown(text: str) -> Markup:
    tokens = _parser.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + HEADINGS_ABOVE, 6)}"
        if style := token.attrs.pop("style", None):  # The content security policy allows no inline style.
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs["rel"] = "noopener noreferrer nofollow"
    return Markup(_parser.renderer.render(tokens, _parser.options, {}))
