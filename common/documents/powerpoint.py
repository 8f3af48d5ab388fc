"""A presentation's slides, each with its tables, charts, diagrams and notes."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from pptx import Presentation

from switchboard.common.documents import office_xml
from switchboard.common.documents.document import Part


def slides(data: bytes) -> Iterator[Part]:
    for slide in Presentation(BytesIO(data)).slides:
        lines = [*office_xml.lines(slide.element), *_attached(slide)]
        is_picture = not lines and slide.element.find(".//{*}pic") is not None
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            lines.append(f"[Notes: {' '.join(notes.text.split())}]")
        yield Part("\n".join(lines), is_scan=is_picture)


def _attached(slide: Any) -> Iterator[str]:
    for relation in slide.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if relation.is_external or kind not in ("chart", "diagramData", "comments"):
            continue
        tree = office_xml.parse(relation.target_part.blob)
        if kind == "comments":
            texts = [*office_xml.lines(tree), *(each.text or "" for each in tree.iter("{*}text"))]
            yield from (f"[Comment: {' '.join(text.split())}]" for text in texts)
        else:
            yield from office_xml.lines(tree)
            yield from map(_series, tree.iter("{*}ser"))


def _value(point: Any) -> str:
    """A date is saved as a count of days."""
    text: str = point.findtext("{*}v", "")
    if is_date_format(point.getparent()[0].text):  # the format comes before the points
        is_1904 = point.xpath("/*/*[1][local-name() = 'date1904'][not(@val = '0' or @val = 'false')]")
        with suppress(ValueError, OverflowError):
            moment = from_excel(float(text), MAC_EPOCH if is_1904 else WINDOWS_EPOCH)
            return str(moment).removesuffix(" 00:00:00")
    return text


def _series(series: Any) -> str:
    def points(*names: str) -> dict[str, str]:
        """A category of several levels has a point in each, the innermost first."""
        texts: dict[str, str] = {}
        for name in names:
            for point in series.iterfind(f"{{*}}{name}//{{*}}pt"):
                at = point.get("idx")
                texts[at] = f"{_value(point)} {texts.get(at, '')}".strip()
        return texts

    labels = points("cat", "xVal")
    values = (f"{labels.get(at, at)} = {value}" for at, value in points("val", "yVal").items())
    return f"[Chart {series.findtext('{*}tx//{*}v', '')}: {', '.join(values)}]"
