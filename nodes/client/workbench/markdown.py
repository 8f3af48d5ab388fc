"""Markdown as HTML that is safe in a page: no raw HTML, nothing that loads, and only web and mail links."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LINK = {"target": "_blank", "rel": "noopener noreferrer"}


def to_html(text: str) -> str:
    parser = _parser()
    tokens = parser.parse(text)
    for token in tokens:
        # The page's policy forbids the style attribute that aligns a table's cell.
        if style := token.attrs.pop("style", None):
            token.attrs["align"] = str(style).removeprefix("text-align:")
        if token.children:
            token.children = _without_images(token.children)
    return str(parser.renderer.render(tokens, parser.options, {}))


def _without_images(tokens: list["Token"]) -> list["Token"]:
    """An image becomes a link to it, since loading one tells its host what the address carries."""
    from markdown_it.token import Token

    kept, in_link = [], False
    for token in tokens:
        if token.type in ("link_open", "link_close"):
            in_link = token.type == "link_open"
        if token.type == "link_open":
            token.attrs |= _LINK
        if token.type != "image":
            kept.append(token)
            continue
        label = Token("text", "", 0, content=f"[image: {token.content}]" if token.content else "[image]")
        link = Token("link_open", "a", 1, attrs={"href": token.attrs["src"], **_LINK})
        kept += [label] if in_link else [link, label, Token("link_close", "a", -1)]
    return kept


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("http://", "https://", "mailto:"))

    # A line break is kept because an answer may be plain text, such as a file's.
    return Parser("js-default", {"html": False, "breaks": True})
