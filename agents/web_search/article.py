"""Tells a page's own content from what surrounds it.

trafilatura finds the article, but drops every figure and aside, and whatever has a word such as `share` in
its id. So what belongs to an article first becomes markup that it keeps.
"""

import re
from typing import Any

_INSIDE = "//*[ancestor::article or ancestor::main or ancestor::*[@role='main']]"
_HEADING = "(h1 | h2 | h3 | h4 | h5 | h6)"
_NOTE = re.compile(
    r"(?<![a-z])(?:(?:foot|side)?notes?|warning|tip|hint|info|notice|caution|danger|important|admonition|callout"
    r"|alert)(?![a-z])",
    re.IGNORECASE,
)
_THREAD = re.compile(r"comments?[-_]?(?:\d*|section|list|area|container|wrapper)|disqus_thread|respond")


def article_text(tree: Any) -> str | None:
    import trafilatura

    for element in tree.xpath(_INSIDE):
        if _is_content(element):
            element.tag = "div"
            element.attrib.clear()
        elif _is_chapter(element):
            element.attrib.pop("id", None)
        elif element.tag == "pre":  # a highlighter's classes, such as `comment`, say nothing of the page
            for token in element.iter("*"):
                token.attrib.clear()
    return trafilatura.extract(tree, include_comments=False)


def _is_content(element: Any) -> bool:
    if element.tag == "aside":
        is_labelled = _NOTE.search(f"{element.get('class')} {element.get('role')}")
        # Without a label, a box of links or a form leads away from the article.
        return bool(is_labelled or (element.xpath("p | pre") and not element.xpath(".//a | .//form")))
    return element.tag in ("figure", "figcaption")


def _is_chapter(element: Any) -> bool:
    """Its id is made from its title, which may be about cookies or comments."""
    name = element.get("id")
    if not name:
        return False
    if _THREAD.fullmatch(name.lower()):
        return bool(element.xpath(f"{_HEADING}//a[@href=$own]", own=f"#{name}"))
    return element.tag == "section" or bool(element.xpath(_HEADING))


def drop_hidden(tree: Any) -> None:
    """But for what a click, a search or the end of loading shows: a tab, a fold, or the whole article."""
    shown_later = (
        "@hidden='until-found' or @role='tabpanel' or descendant-or-self::*[self::article or self::main]"
    )
    for element in tree.xpath(f"//body//*[@hidden][not({shown_later})]"):
        element.drop_tree()
