"""A Word file's text: a line for each paragraph and table row, then its notes, comments and headers."""

import re
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import mammoth
from lxml import etree

from switchboard.common.documents import office_xml
from switchboard.common.documents.markup import fragment, spell_out, tree_text

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_STORY = re.compile(r"word/(document|footnotes|endnotes)\d*\.xml")
_COLUMNS = 63  # the most that Word gives a table
_WRAPPERS = [f"{_WORD}{name}" for name in ("fldSimple", "dir", "bdo", "ruby", "rubyBase")]
_MARGIN = re.compile(r"word/(header|footer|comments)\d*\.xml")


def text(archive: ZipFile) -> str:
    html = mammoth.convert_to_html(
        _simplified(archive),
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda _: {}),
    ).value
    tree = fragment(html)
    # Word counts on across interruptions and by its own formats, so numbers counted here would be wrong.
    for items in tree.xpath("//ol[not(li[contains(@id, 'note-')])]"):
        items.tag = "ul"
    for item in tree.xpath("//ul/li"):
        item.text = f"- {item.text or ''}"
    for back in tree.xpath("//a[contains(@href, 'note-ref-')]"):
        back.text = ""
    for box in tree.iter("input"):
        box.tag, box.text = "span", "[ ] " if box.get("checked") is None else "[x] "
    for block in tree.xpath("(//td | //th)//*[self::p or self::ul or self::li or self::br]"):
        block.tag, block.tail = "span", f" {block.tail or ''}"
    spell_out(tree)
    return "\n".join([tree_text(tree), *dict.fromkeys(_margins(archive))])


def _simplified(archive: ZipFile) -> BytesIO:
    """Pictures are left behind, since they are not read."""
    copy = BytesIO()
    with ZipFile(copy, "w") as target:
        for name in archive.namelist():
            data = archive.read(name) if name.endswith((".xml", ".rels")) else b""
            if _STORY.fullmatch(name):
                tree = office_xml.parse(data)
                _simplify(tree)
                data = etree.tostring(tree)
            target.writestr(name, data)
    return copy


def _simplify(tree: Any) -> None:
    """Puts what mammoth would drop into elements that it reads."""
    for equation in list(tree.iter(f"{office_xml.MATH}oMath")):
        _replace_with_text(equation)
    etree.strip_tags(tree, f"{office_xml.MATH}oMathPara", *_WRAPPERS)
    for gap in tree.iter(f"{_WORD}br", f"{_WORD}cr", f"{_WORD}ptab"):
        gap.tag = f"{_WORD}tab" if gap.tag == f"{_WORD}ptab" else f"{_WORD}br"
        gap.attrib.clear()
    for row in list(tree.iter(f"{_WORD}tr")):
        for _ in range(_columns(row, "gridBefore")):
            row.insert(0, etree.Element(f"{_WORD}tc"))
    for cell in list(tree.iter(f"{_WORD}tc")):
        for _ in range(_columns(cell, "gridSpan") - 1):
            cell.addnext(etree.Element(f"{_WORD}tc"))
    # With empty cells in place of merged ones, each value stays under its heading.
    etree.strip_elements(tree, f"{_WORD}gridSpan", f"{_WORD}vMerge")


def _columns(element: Any, name: str) -> int:
    setting = element.find(f"{element.tag}Pr/{_WORD}{name}")
    return 0 if setting is None else min(int(setting.get(f"{_WORD}val", 0)), _COLUMNS)


def _replace_with_text(equation: Any) -> None:
    words = office_xml.formula(equation)
    equation.clear()
    equation.tag = f"{_WORD}r"
    etree.SubElement(equation, f"{_WORD}t").text = words


def _margins(archive: ZipFile) -> list[str]:
    found = []
    for part in filter(None, map(_MARGIN.fullmatch, sorted(archive.namelist()))):
        tree = office_xml.parse(archive.read(part[0]))
        for each in tree if part[1] == "comments" else [tree]:
            label = f"Comment by {each.get(f'{_WORD}author')}" if each is not tree else part[1].title()
            if words := " ".join(office_xml.lines(each)):
                found.append(f"[{label}: {words}]")
    return found
