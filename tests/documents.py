"""Small PDF, Word, Excel and PowerPoint files, as bytes."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pptx
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

SCAN = b"BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI"
_OFFICE = "http://schemas.openxmlformats.org"


def pdf(*pages, password=None):
    """A page is its text, or the bytes that draw it."""
    writer = PdfWriter()
    font = _named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for text in pages:
        if isinstance(text, str):
            lines = "".join(f"({line}) Tj 0 -14 Td " for line in text.splitlines())
            text = f"BT /F1 12 Tf 50 750 Td {lines}ET".encode()
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        page[NameObject("/Resources")] = _named(Font=_named(F1=font))
        content.set_data(text)
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return _saved(writer.write)


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def docx(*blocks, **parts):
    """A block is a paragraph's text, or XML. So is each further part, such as `header1`."""
    spaces = f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main" xmlns:m="{_OFFICE}/officeDocument/2006/math"'
    body = "".join(block if block.startswith("<") else paragraph(block) for block in blocks)
    file = BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", f'<Types xmlns="{_OFFICE}/package/2006/content-types"/>')
        for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {spaces}>{xml}</w:{name}>")
    return file.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return _saved(book.save)


def slides(*texts, notes=""):
    deck = pptx.Presentation()
    for text in texts:
        slide = deck.slides.add_slide(deck.slide_layouts[6])
        slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = text
    if notes:
        slide.notes_slide.notes_text_frame.text = notes
    return _saved(deck.save)


def _named(**entries):
    values = (NameObject(value) if isinstance(value, str) else value for value in entries.values())
    return DictionaryObject(zip((NameObject(f"/{key}") for key in entries), values, strict=True))


def _saved(save):
    save(file := BytesIO())
    return file.getvalue()
