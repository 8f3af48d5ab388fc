import os
import random
import re
import signal
from datetime import date
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from switchboard import InputError, StepError
from switchboard.common.documents import cache
from switchboard.common.documents.document import OLE
from switchboard.common.documents.extract import extract
from switchboard.common.documents.reader import DocumentReader
from tests.documents import SCAN, docx, paragraph, pdf, slides, xlsx

pytest_plugins = ["tests.workspace"]
SAMPLES = Path(__file__).parents[4] / "shared/data/documents"
KINDS = {
    "a.pdf": pdf("first", "the de-\nposit"),
    "b.docx": docx("first", "the deposit"),
    "c.xlsx": xlsx(One=[["first"]], Costs=[[], ["deposit", None, 1.5, date(2024, 1, 2), "=C2*2"]]),
    "d.pptx": slides("first", "押金", notes="the deposit"),
}
REFUSED = {
    "scan.pdf": (pdf(SCAN), "scanned"),
    "locked.pdf": (pdf("first", password="secret"), "encrypted"),
    "locked.docx": (OLE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "old.doc": (OLE, "older Office format"),
    "cut.pdf": (KINDS["a.pdf"][:200], "broken"),
    "cut.xlsx": (KINDS["c.xlsx"][:900], "broken"),
    "empty.pptx": (b"", "broken"),
    "bomb.docx": (docx("<w:p/>" * 2_000_000), "zip bomb"),
}


@pytest.fixture
def extractions(monkeypatch):
    done, real = [], DocumentReader.extract
    monkeypatch.setattr(DocumentReader, "extract", lambda self, data: done.append(data) or real(self, data))
    return done


def test_each_kind_gives_its_page_line_or_sheet(space):
    for name, data in KINDS.items():
        space[name] = data
    places = {hit.pop("path"): hit for hit in space.search("deposit")}
    assert places == {
        "a.pdf": {"page": 2, "text": "the de-\nposit"},
        "b.docx": {"line": 2, "text": "the deposit"},
        "c.xlsx": {"sheet": "Costs", "line": 2, "text": "deposit |  | 1.5 | 2024-01-02 | =C2*2"},
        "d.pptx": {"page": 2, "text": "[Notes: the deposit]"},
    }
    assert space.read("a.pdf") == "[Page 1 of 2]\nfirst\n\n[Page 2 of 2]\nthe de-\nposit\n"
    assert space.read("b.docx", lines="2") == "the deposit\n"
    assert space.read("c.xlsx", sheet="costs", lines="2").startswith("deposit")
    assert space.read("d.pptx", pages="2-9") == "[Slide 2 of 2]\n押金\n[Notes: the deposit]\n"
    with pytest.raises(InputError, match="ends at page 2"):
        space.read("a.pdf", pages=3)
    with pytest.raises(InputError, match="Did you mean 'Costs'"):
        space.read("c.xlsx", sheet="cost")


def test_a_file_that_gives_no_text_says_why_in_search_and_read(space):
    for name, (data, _) in REFUSED.items():
        space[name] = data
    notes = {hit["path"]: hit["text"] for hit in space.search("first") if hit["left_out"]}
    for name, (_, cause) in REFUSED.items():
        assert cause in notes[name]
        with pytest.raises(InputError, match=cause):
            space.read(name)


def test_a_scanned_page_among_others_is_named(space):
    space["a.pdf"] = pdf("first", SCAN, b"", password="")
    assert "[Page 2 of 3: scanned" in space.read("a.pdf")
    assert space.search("absent")[0]["text"] == "Not searched: page 2: scanned or a picture."


def test_word_keeps_tables_equations_comments_and_headers():
    cells = f"<w:tc>{paragraph('a')}{paragraph('b')}</w:tc><w:tc>{paragraph('c')}</w:tc>"
    half = "<m:f><m:num><m:r><m:t>x+1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    data = docx(
        f"<w:tbl><w:tr>{cells}</w:tr></w:tbl><w:p><m:oMath>{half}</m:oMath></w:p>",
        "<w:p><w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins><w:r><w:t>new</w:t></w:r></w:ins></w:p>",
        comments=f'<w:comment w:id="0" w:author="Ann">{paragraph("Why?")}</w:comment>',
        header1=paragraph("Draft"),
    )
    assert extract(data).text() == "a b | c\n((x+1)/2)\nnew\n[Comment by Ann: Why?]\n[Header: Draft]\n"


@pytest.mark.parametrize(
    "xml, text",
    [
        ('<w:fldSimple w:instr="DATE"><w:r><w:t>1 May</w:t></w:r></w:fldSimple>', "1 May"),
        ('<w:dir w:val="rtl"><w:r><w:t>שלום</w:t></w:r></w:dir>', "שלום"),
        ("<w:r><w:ruby><w:rubyBase><w:r><w:t>漢</w:t></w:r></w:rubyBase></w:ruby></w:r>", "漢"),
        ('<w:r><w:t>1</w:t><w:cr/><w:t>2</w:t><w:br w:type="page"/><w:t>3</w:t></w:r>', "1\n2\n3"),
        ("<w:r><w:t>1</w:t><w:ptab/><w:t>2</w:t></w:r>", "1 2"),
        (
            '<w:r><w:fldChar w:fldCharType="begin"/><w:instrText>FORMCHECKBOX</w:instrText>'
            '<w:fldChar w:fldCharType="end"/></w:r>',
            "[ ]",
        ),
    ],
)
def test_word_keeps_fields_breaks_and_boxes(xml, text):
    assert extract(docx(f"<w:p>{xml}</w:p>")).text() == f"{text}\n"


def test_a_header_accepts_moved_text_and_keeps_its_hyphens():
    moved = "<w:moveFrom><w:r><w:t>old</w:t></w:r></w:moveFrom>"
    header = f"<w:p>{moved}<w:r><w:t>1</w:t><w:noBreakHyphen/><w:t>2</w:t></w:r></w:p>"
    assert extract(docx("a", header1=header)).text() == "a\n[Header: 1-2]\n"


def test_a_value_beside_merged_cells_stays_in_its_column():
    def cell(text, setting=""):
        return f"<w:tc><w:tcPr>{setting}</w:tcPr>{paragraph(text)}</w:tc>"

    rows = [
        cell("wide", '<w:gridSpan w:val="2"/>') + cell("c"),
        cell("tall", '<w:vMerge w:val="restart"/>') + cell("b") + cell("c"),
        cell("", "<w:vMerge/>") + cell("b") + cell("c"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("c"),
    ]
    table = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    lines = extract(docx(f"<w:tbl>{table}</w:tbl>")).text().splitlines()
    assert lines == ["wide | | c", "tall | b | c", "| b | c", "| | c"]


@pytest.mark.parametrize("saved, asks, text", [(b"0", True, "=1+1"), (b"2", True, "2"), (b"0", False, "0")])
def test_a_zero_that_was_never_worked_out_is_no_result(saved, asks, text):
    book, file = ZipFile(BytesIO(xlsx(One=[["=1+1"]]))), BytesIO()
    with ZipFile(file, "w") as copy:
        for name in book.namelist():
            data = re.sub(rb"<v ?/>|<v></v>", b"<v>%b</v>" % saved, book.read(name))
            copy.writestr(name, data if asks else data.replace(b'fullCalcOnLoad="1"', b""))
    assert extract(file.getvalue()).parts[0].text == f"{text}\n"


def test_a_cell_with_windows_line_ends_stays_on_its_row():
    assert extract(xlsx(One=[["a_x000D_\nb"]])).parts[0].text == "a b\n"


def test_a_chart_gives_its_dates_and_each_level_of_its_categories():
    dated, nested = CategoryChartData(), CategoryChartData()
    dated.add_category(date(2024, 1, 2))
    nested.add_category("North").add_sub_category("Oslo")
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for data in (dated, nested):
        data.add_series("Sales", [5])
        shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    deck.save(file := BytesIO())
    text = extract(file.getvalue()).text()
    assert "2024-01-02 = 5" in text and "North Oslo = 5" in text


def test_an_opendocument_file_is_named_in_a_search_and_not_written_over(space):
    with ZipFile(space.folder / "a.odt", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        archive.writestr("content.xml", "word")
    assert "OpenDocument" in space.search("word")[0]["text"]
    with pytest.raises(InputError, match="cannot be saved"):
        space.person(op="write", path="a.odt", content="x")


@pytest.mark.parametrize("name", KINDS)
def test_any_damage_gives_text_or_a_cause(name):
    dice = random.Random(1)
    for _ in range(25):
        data = bytearray(KINDS[name])
        data[dice.randrange(len(data))] = dice.randrange(256)
        document = extract(bytes(data))
        assert document.problem or document.text().strip()


@pytest.mark.parametrize("name", [*KINDS, "unnamed", "new.PDF"])
def test_text_is_never_saved_over_a_document(space, name):
    if data := {**KINDS, "unnamed": KINDS["a.pdf"]}.get(name):
        space[name] = data
    for change in ({"op": "write", "content": "x"}, {"op": "append", "content": "x"}):
        with pytest.raises(InputError, match="cannot be saved as a PDF or Office file"):
            space.person(path=name, **change)
    with pytest.raises(InputError, match="cannot be saved"):
        space.person(op="edit", path=name, old="first", new="x")
    assert [file.read_bytes() for file in space.folder.iterdir()] == ([data] if data else [])


def test_each_content_is_extracted_once_and_an_edit_is_never_stale(space, extractions):
    for number in range(20):
        space[f"{number}.pdf"] = pdf(f"cost {number:02}")
    space["copy.pdf"], space["scan.pdf"] = pdf("cost 00"), pdf(SCAN)
    assert space.search("cost") == space.search("cost")
    assert "cost 07" in space.read("7.pdf") and len(extractions) == 21
    before = (space.folder / "7.pdf").stat()
    space["7.pdf"] = pdf("paid 07")
    os.utime(space.folder / "7.pdf", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert space.paths("paid") == ["7.pdf", "scan.pdf"] and len(extractions) == 22


def test_the_cache_is_bounded_and_outlives_damage(space, monkeypatch):
    monkeypatch.setattr(cache, "_BYTES", 3 * 4096)
    for number in range(6):
        space[f"{number}.pdf"] = pdf(f"cost {number}")
    hits = space.search("cost")
    entries = list((space.folder / ".switchboard/documents").iterdir())
    assert len(entries) == 3
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:9])
    assert space.search("cost") == hits


def test_a_file_that_uses_up_its_time_fails_alone_and_the_child_ends_with_the_step(space):
    with DocumentReader() as documents:
        documents.parse(pdf("one"))
        documents._child[0].send_signal(signal.SIGPROF)
        with pytest.raises(InputError, match="too much time"):
            documents.parse(pdf("two"))
        assert "three" in documents.parse(pdf("three")).text()
    assert documents._child[0].poll() is not None
    with pytest.raises(StepError, match="ended"):
        documents.parse(pdf("four"))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the sample documents")
def test_real_documents_keep_their_columns_tables_equations_and_script():
    def text(name):
        return extract(next(SAMPLES.glob(name)).read_bytes()).text()

    assert "two columns filled\nwith Lorem Ipsum" in text("multicolumn.pdf")
    header, _, row = text("SPARSE*").splitlines()[6:9]
    assert abs(header.index("Actual") - row.index("289")) < 3
    assert "2.2×10^(-4)" in text("equations.docx")
    assert "This is a test comment" in text("test_with_comment.docx")
    assert "حَبيبي" in text("habibi.pdf")
