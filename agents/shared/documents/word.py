"""A Word file's text: a line for each paragraph and table row, then its notes, comments and headers."""

import re
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import mammoth
from lxml import etree

from switchboard.agents.shared.documents import office_xml
from switchboard.agents.shared.markup import fragment, spell_out, tree_text

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MARGIN = re.compile(r"word/(header|footer|comments)\d*\.xml")


def text(archive: ZipFile) -> str:
    html = mammoth.convert_to_html(
        _with_equations_as_text(archive),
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
    for block in tree.xpath("(//td | //th)//*[self::p or self::ul or self::li or self::br]"):
        block.tag, block.tail = "span", f" {block.tail or ''}"
    spell_out(tree)
    return "\n".join([tree_text(tree), *dict.fromkeys(_margins(archive))])


def _with_equations_as_text(archive: ZipFile) -> BytesIO:
    """mammoth drops equations. Pictures are left behind, since they are not read."""
    copy = BytesIO()
    with ZipFile(copy, "w") as target:
        for name in archive.namelist():
            data = archive.read(name) if name.endswith((".xml", ".rels")) else b""
            if b"oMath>" in data:
                tree = office_xml.parse(data)
                for equation in list(tree.iter(f"{office_xml.MATH}oMath")):
                    _replace_with_text(equation)
                etree.strip_tags(tree, f"{office_xml.MATH}oMathPara")
                data = etree.tostring(tree)
            target.writestr(name, data)
    return copy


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
