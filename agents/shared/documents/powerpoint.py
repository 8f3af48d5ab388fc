"""A presentation's slides, each with its tables, charts, diagrams and notes."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation

from switchboard.agents.shared.documents import office_xml
from switchboard.agents.shared.documents.document import Part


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


def _series(series: Any) -> str:
    def points(*names: str) -> dict[str, str]:
        found = (point for name in names for point in series.iterfind(f"{{*}}{name}//{{*}}pt"))
        return {point.get("idx"): point.findtext("{*}v", "") for point in found}

    labels = points("cat", "xVal")
    values = (f"{labels.get(at, at)} = {value}" for at, value in points("val", "yVal").items())
    return f"[Chart {series.findtext('{*}tx//{*}v', '')}: {', '.join(values)}]"
