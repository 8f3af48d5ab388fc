"""The paragraphs, tables and equations of Office's XML, for the parts that the libraries leave out."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"

_FORMULAS = {
    "f": "({num}/{den})",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
}


def parse(data: bytes) -> Any:
    return etree.fromstring(
        data, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    )


def lines(element: Any) -> Iterator[str]:
    """One for each paragraph, and for each row of a table."""
    for child in element.iterchildren("*"):
        name = _name(child)
        if name == "tr":
            yield " | ".join(" ".join(lines(cell)) for cell in child.iterchildren("{*}tc"))
        elif name == "p":
            if text := _inline(child).strip():
                yield text
        elif name != "Fallback":  # which repeats its sibling for older programs
            yield from lines(child)


def _inline(element: Any) -> str:
    name = _name(element)
    if name == "t":
        return element.text or ""
    if name == "oMath":
        return formula(element)
    if name in ("br", "cr", "tab", "ptab"):
        return " "
    if name == "noBreakHyphen":
        return "-"
    if name == "moveFrom":
        return ""
    text = "".join(_inline(child) for child in element.iterchildren("*") if _name(child) != "Fallback")
    style = element.find("{*}rPr")
    raised = "0" if style is None else style.get("baseline", "0")
    if raised == "0" or not text.strip():
        return text
    return ("_" if raised.startswith("-") else "^") + _term(text)


def formula(element: Any) -> str:
    """An equation on one line, as in `(a/b)=10^(-6)`."""
    name = _name(element)
    if name == "t":
        return (element.text or "").replace("\u2061", " ")  # the invisible sign after a function's name
    children = [child for child in element.iterchildren("*") if not _name(child).endswith("Pr")]
    texts = [formula(child) for child in children]
    terms = {_name(child): _term(text) for child, text in zip(children, texts, strict=True)}
    if name in _FORMULAS:
        return _FORMULAS[name].format_map(dict.fromkeys(("e", "num", "den", "sub", "sup", "lim"), "") | terms)
    if name == "rad":
        return f"{terms['e']}^(1/{terms['deg']})" if terms.get("deg") else f"√{terms['e']}"
    if name == "nary":
        bounds = (f"{mark}{terms[end]}" for mark, end in (("_", "sub"), ("^", "sup")) if terms.get(end))
        return f"{_sign(element, 'chr', '∫')}{''.join(bounds)} {terms.get('e', '')}"
    if name == "d":
        inside = _sign(element, "sepChr", "|").join(texts)
        return _sign(element, "begChr", "(") + inside + _sign(element, "endChr", ")")
    if name == "acc":
        return "".join(texts) + _sign(element, "chr", "\u0302")
    return {"m": "; ", "eqArr": "; ", "mr": ", ", "func": " "}.get(name, "").join(texts)


def _sign(element: Any, name: str, default: str) -> str:
    found = element.find(f"{element.tag}Pr/{MATH}{name}")
    return default if found is None else str(found.get(f"{MATH}val", default))


def _term(text: str) -> str:
    return text if not text or text.isalnum() else f"({text})"


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
