"""HTML as plain text, for pages and feed entries."""

import re
from typing import Any

_BLOCKS = re.compile("p|div|[bht]r|li|d[td]|h[1-6]|blockquote|pre|section|article|header|footer|nav|button")


def html_text(html: str) -> str:
    """A fragment's words, on one line."""
    from lxml import etree

    return " ".join(
        tree_text(
            etree.HTML(f"<div>{html}</div>".encode(errors="replace"), etree.HTMLParser(encoding="utf-8"))
        ).split()
    )


def tree_text(tree: Any) -> str:
    """A line for each block."""
    from lxml import etree

    etree.strip_elements(tree, "head", "script", "style", etree.Comment, etree.PI, with_tail=False)
    pieces = []
    for event, element in etree.iterwalk(tree, ("start", "end")):
        gap = "\n" if _BLOCKS.fullmatch(str(element.tag)) else " " if element.tag in ("td", "th") else ""
        pieces += [gap, ((element.text if event == "start" else element.tail) or "").replace("\n", " ")]
    return "\n".join(" ".join(line.split()) for line in "".join(pieces).split("\n") if line.strip())
