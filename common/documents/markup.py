"""HTML as plain text, for pages and feed entries. Markup that carries meaning becomes marks in the text."""

import re
from typing import Any

_BLOCKS = re.compile(
    "p|div|[bht]r|li|d[tdl]|h[1-6]|blockquote|pre|section|article|header|footer|nav|button|[ou]l|table|"
    "(fig)?caption|figure|aside|main|address|details|summary|form|fieldset|legend|option|center"
)
# What an inline style can do in place of a tag.
_STYLES = {
    "del": re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE),
    "sup": re.compile(r"vertical-align\s*:\s*super", re.IGNORECASE),
    "sub": re.compile(r"vertical-align\s*:\s*sub", re.IGNORECASE),
}
_SAME_MEANING = {"s": "del", "strike": "del"}
_SPELLED_TAGS = ("sup", "sub", "del", "s", "strike", "q", "time")
_SPELLED = "spelled-out"  # the tag of an element whose text now says it all
_CLEAR_AS_IT_IS = re.compile(r"(\[[^\]]*\])+|[®™℠°*†‡]+")
_ORDINAL = re.compile(r"\d(st|nd|rd|th|er|re|e|ème|º|ª)")
_ONE_TERM = re.compile(r"[-+\u2212]?\w+|[-+\u2212]")
_FORMULAS = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "mover": "{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
    "mfrac": "({}/{})",
    "mroot": "{}^(1/{})",
}


def html_text(html: str) -> str:
    """A fragment's words, on one line."""
    tree = fragment(_without_false_tags(html))
    spell_out(tree)
    return " ".join(tree_text(tree).split())


def _without_false_tags(html: str) -> str:
    """Feeds put plain text where HTML belongs, and a parser would take `x<y and y>z` for a tag."""
    from lxml.html.defs import tags

    closed = {name.lower() for name in re.findall(r"</([\w:-]+)\s*>", html)}

    def escaped(opening: re.Match[str]) -> str:
        name, rest = opening["name"].lower(), opening["rest"]
        if name in tags:
            is_tag = re.fullmatch(r"\s*/?>|\s[^=]*=.*>|\s+(?:noshade|nowrap)\s*/?>", rest, re.DOTALL)
        else:
            is_tag = re.fullmatch(r"\s*/>|\s+[\w:-]+=.*>", rest, re.DOTALL)
        is_cut_short = re.match(r"""\s+[\w:-]+=["']""", rest)
        return opening[0] if name in closed or is_tag or is_cut_short else f"&lt;{opening[0][1:]}"

    return re.sub(r"<(?P<name>[A-Za-z][\w:-]*)(?P<rest>[^<>]*>?)", escaped, html)


def fragment(html: str) -> Any:
    from lxml import etree

    tree = etree.HTML(f"<div>{html}</div>".encode(errors="replace"), etree.HTMLParser(encoding="utf-8"))
    etree.strip_elements(tree, "head", "script", "style", etree.Comment, etree.PI, with_tail=False)
    return tree


def tree_text(tree: Any) -> str:
    """A line for each block. Preformatted text keeps its own lines and spaces."""
    from lxml import etree

    etree.strip_elements(tree, "head", "script", "style", etree.Comment, etree.PI, with_tail=False)
    lines: list[tuple[bool, list[str]]] = [(False, [])]
    preformatted = 0
    for event, element in etree.iterwalk(tree, ("start", "end")):
        starts = event == "start"
        if element.tag == "pre":
            preformatted += 1 if starts else -1
        if _BLOCKS.fullmatch(str(element.tag)):
            lines.append((preformatted > 0, []))
        elif starts and element.tag in ("td", "th") and element.getprevious() is not None:
            lines[-1][1].append(" | ")
        lines[-1][1].append((element.text if starts else element.tail) or "")
    texts = (
        "".join(pieces).strip("\r\n") if kept else " ".join("".join(pieces).split()) for kept, pieces in lines
    )
    return "\n".join(text for text in texts if text.strip())


def spell_out(tree: Any) -> None:
    """Writes into the tree's text what its tags alone said: 10^6, H_2O, a note[1], ~~struck out~~."""
    from lxml import etree

    for formula in tree.xpath("//math[not(ancestor::math)]"):
        _spell_formula(formula)
    for items in tree.xpath("//ol[not(ancestor::nav)]"):
        _number(items)
    for element in reversed(list(tree.iter("*"))):  # from the inside out, for a power of a power
        meanings = {name for name, style in _STYLES.items() if style.search(element.get("style", ""))}
        meanings.add(_SAME_MEANING.get(element.tag, element.tag))
        if "sup" in meanings or "sub" in meanings:
            _spell_script(element, "^" if "sup" in meanings else "_")
        if "del" in meanings:
            _strike(element)
        if element.tag == "q":
            _enclose(element, "“", "”")
        elif element.tag == "rt":
            _enclose(element, "(", ")")
        elif element.tag == "rp":
            element.text = ""
        elif element.tag == "input" and element.get("type") == "checkbox" and _follows(element).strip():
            _replace(element, "[ ] " if element.get("checked") is None else "[x] ")
        elif element.tag == "img" and element.get("alt", "").strip() and _stands_for_words(element):
            _replace(element, f"[{element.get('alt').strip()}]")
        if element.tag in _SPELLED_TAGS or (element.tag == "span" and meanings != {"span"}):
            element.tag = _SPELLED
    # trafilatura would drop a <time> with its words, and can start a line at any tag.
    etree.strip_tags(tree, _SPELLED)


def _stands_for_words(image: Any) -> bool:
    """As a picture does inside a sentence, or as a tick in a table."""
    parent = image.getparent()
    return bool(_precedes(image).strip()) or (parent.tag == "td" and len(parent) == 1)


def _spell_script(element: Any, sign: str) -> None:
    text = _words(element)
    if not text or _CLEAR_AS_IT_IS.fullmatch(text) or _ORDINAL.fullmatch(_precedes(element)[-1:] + text):
        return
    after = _follows(element)[:1]
    runs_on = (after.isdigit() and text[-1].isalnum()) or (after.isalpha() and text[-1].isalpha())
    if element.xpath("descendant-or-self::a[@href] | parent::a[contains(@href, '#')]"):
        _enclose(element, "[", "]")
    elif _ONE_TERM.fullmatch(text) and not runs_on:
        _enclose(element, sign, "")
    else:
        _enclose(element, f"{sign}(", ")")


def _strike(element: Any) -> None:
    """Text by text where it spans blocks, since each block becomes a line that may be quoted alone."""
    if not any(_BLOCKS.fullmatch(each.tag) for each in element.iterdescendants("*")):
        return _enclose(element, "~~", "~~")
    for each in element.iter("*"):
        if each.text and each.text.strip():
            each.text = f"~~{each.text.strip()}~~ "
        if each is not element and each.tail and each.tail.strip():
            each.tail = f" ~~{each.tail.strip()}~~ "


def _number(items: Any) -> None:
    """Text refers to steps and footnotes by these numbers."""
    entries = items.findall("li")
    step = 1 if items.get("reversed") is None else -1
    number = _integer(items.get("start", ""), 1 if step == 1 else len(entries))
    for entry in entries:
        number = _integer(entry.get("value", ""), number)
        first = entry
        while len(first) and not (first.text or "").strip() and first[0].tag in ("p", "div"):
            first = first[0]
        if _words(entry):
            first.text = f"{_label(number, items.get('type', '1'))}. {first.text or ''}"
        number += step


def _label(number: int, kind: str) -> str:
    return chr(ord(kind) + number - 1) if kind in ("a", "A") and 1 <= number <= 26 else str(number)


def _integer(text: str, default: int) -> int:
    return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text.strip()) else default


def _spell_formula(formula: Any) -> None:
    _replace(formula, formula.get("alttext") or _formula_text(formula))
    wrapper = formula.getparent()
    if wrapper.tag == "span" and len(wrapper) == 1:  # often hidden, beside a picture of the formula
        wrapper.attrib.clear()


def _formula_text(element: Any) -> str:
    if element.tag in ("annotation", "annotation-xml"):
        return ""
    parts = [_formula_text(child) for child in element.iterchildren("*")]
    form = _FORMULAS.get(element.tag, "")
    if form and form.count("{}") == len(parts):
        return form.format(*(part if _ONE_TERM.fullmatch(part) else f"({part})" for part in parts))
    gap = {"mtable": "; ", "mtr": ", "}.get(element.tag, " ")
    text = (element.text or "").strip() + gap.join(filter(None, parts))
    return f"√({text})" if element.tag == "msqrt" else text


def _enclose(element: Any, before: str, after: str) -> None:
    if not _words(element):
        return
    element.text = re.sub(r"^\s*", lambda space: space[0] + before, element.text or "", count=1)
    last, place = (element[-1], "tail") if len(element) else (element, "text")
    text = getattr(last, place) or ""
    setattr(last, place, text.rstrip() + after + text[len(text.rstrip()) :])


def _replace(element: Any, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = _SPELLED, text


def _words(element: Any) -> str:
    return "".join(element.itertext()).strip()


def _precedes(element: Any) -> str:
    """The bare text just before an element."""
    if (previous := element.getprevious()) is not None:
        return previous.tail or ""
    parent = element.getparent()
    return "" if parent is None else parent.text or ""


def _follows(element: Any) -> str:
    """The text just after an element, in its line."""
    following = element.getnext()
    if element.tail or following is None or _BLOCKS.fullmatch(str(following.tag)):
        return element.tail or ""
    return following.text or ""
