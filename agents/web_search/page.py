"""A page's title, text and links."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag, urljoin

from pydantic import BaseModel, Field

from switchboard.agents.shared.fetch import Fetched
from switchboard.agents.web_search.article import article_text, drop_hidden
from switchboard.markup import spell_out, tree_text
from switchboard.text import clip

_LINKS = 300


class Link(BaseModel, frozen=True):
    text: str
    url: str
    control: int | None = Field(None, exclude=True)  # which of a rendered page's buttons, if it is one


class Page(BaseModel):
    url: str
    title: str = ""
    text: str = ""
    links: list[Link] = Field(default_factory=list)
    scripted: bool = Field(False, exclude=True)


def read(fetched: Fetched, whole: bool) -> Page:
    text = fetched.text()
    opens_as_html = re.match(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|!--)", text, re.IGNORECASE)
    if "html" in fetched.media_type or (opens_as_html and not fetched.media_type.startswith("text/")):
        return extract(fetched.url, text, whole)
    return Page(url=fetched.url, text=text)


def extract(url: str, html: str, whole: bool) -> Page:
    """The text is the article or, with `whole`, all that the page says."""
    import trafilatura
    from lxml import etree
    from lxml.html import HTMLParser, fromstring

    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    try:
        tree = fromstring(f"<html>{html}".encode(), parser=parser)
    except etree.ParserError:
        return Page(url=url)
    # Where a page omits <body>, libxml2 leaves its first HTML5 elements in the head.
    if strays := tree.xpath(
        "head/*[not(contains(' title meta link base script style ', concat(' ', name(), ' ')))]"
    ):
        body = tree.find("body")
        (etree.SubElement(tree, "body") if body is None else body)[:0] = strays
    scripted = bool(tree.xpath("//script[not(contains(@type, 'json'))] | //*[@onclick]"))
    spell_out(tree)
    title = trafilatura.extract_metadata(tree, extensive=False).title or ""
    links = _links(tree, url)
    etree.strip_elements(tree, "script", "style", "noscript", "template", with_tail=False)
    drop_hidden(tree)
    article = None if whole else article_text(tree)
    return Page(url=url, title=title, text=article or tree_text(tree), links=links, scripted=scripted)


def _links(tree: Any, url: str) -> list[Link]:
    """Those of the main content first, since menus alone can fill the list."""
    links: dict[str, Link] = {}
    base = next(iter(tree.xpath("//base/@href")), "")
    anchors = tree.xpath("(//main | //article)//a[@href]") + tree.xpath("//a[@href]")
    for anchor in anchors:
        with suppress(ValueError):
            target = urljoin(urljoin(url, base), anchor.get("href").strip())
            if not re.search("#[/!]", target):  # such a fragment names another page of a scripted site
                target = urldefrag(target).url
            label = anchor.text_content().strip() or " ".join(
                anchor.xpath("@aria-label | @title | .//img/@alt")
            )
            known = target in links and links[target].text
            if target.startswith(("http://", "https://")) and target != url and not known:
                links[target] = Link(text=clip(" ".join(label.split()), 120), url=target)
        if len(links) == _LINKS:
            break
    return list(links.values())
