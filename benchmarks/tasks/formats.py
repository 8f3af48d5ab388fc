"""The smallest PDF, Word and Excel files that real programs open. Their text is compressed, as is usual."""

import io
import zipfile
import zlib
from html import escape

_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_OFFICE = "application/vnd.openxmlformats-officedocument"


def pdf(lines: list[str]) -> bytes:
    shown = "".join(f"<{line.encode('cp1252').hex()}> Tj T* " for line in lines)
    stream = zlib.compress(f"BT /F1 10 Tf 14 TL 50 780 Td {shown}ET".encode())
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        b"<</Length %d/Filter/FlateDecode>>\nstream\n%b\nendstream" % (len(stream), stream),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    body, places = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(body))
    return body + b"xref\n0 %d\n" % size + places + trailer


def word(lines: list[str]) -> bytes:
    body = "".join(f"<w:p><w:r><w:t>{escape(line)}</w:t></w:r></w:p>" for line in lines)
    document = (
        f'<w:document xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>'
    )
    return _package({"word/document.xml": document}, {"word/document.xml": "wordprocessingml.document.main"})


def excel(lines: list[str]) -> bytes:
    """Each line is a row of one cell."""
    space = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
    rows = "".join(
        f'<row r="{number}"><c r="A{number}" t="inlineStr"><is><t>{escape(line)}</t></is></c></row>'
        for number, line in enumerate(lines, 1)
    )
    sheets = '<sheets><sheet name="Notes" sheetId="1" r:id="rId1"/></sheets>'
    parts = {
        "xl/workbook.xml": f'<workbook {space} xmlns:r="{_RELATIONS}">{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": _relation("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>",
    }
    kinds = {
        "xl/workbook.xml": "spreadsheetml.sheet.main",
        "xl/worksheets/sheet1.xml": "spreadsheetml.worksheet",
    }
    return _package(parts, kinds)


def _relation(kind: str, target: str) -> str:
    relation = f'<Relationship Id="rId1" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{relation}</Relationships>'


def _package(parts: dict[str, str], kinds: dict[str, str]) -> bytes:
    """The first part is the main one."""
    types = (
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    )
    for name, kind in kinds.items():
        types += f'<Override PartName="/{name}" ContentType="{_OFFICE}.{kind}+xml"/>'
    index = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">{types}</Types>',
        "_rels/.rels": _relation("officeDocument", next(iter(parts))),
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, xml in (index | parts).items():
            content = f'<?xml version="1.0" encoding="UTF-8"?>{xml}'
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()
