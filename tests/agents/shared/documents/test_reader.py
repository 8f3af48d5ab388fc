import os
import random
import signal
from datetime import date
from pathlib import Path

import pytest

from switchboard import InputError, StepError
from switchboard.agents.shared.documents import cache
from switchboard.agents.shared.documents.document import OLE
from switchboard.agents.shared.documents.extract import extract
from switchboard.agents.shared.documents.reader import DocumentReader
from tests.documents import SCAN, docx, paragraph, pdf, slides, xlsx

pytest_plugins = ["tests.workspace"]
SAMPLES = Path(__file__).parents[5] / "shared/data/documents"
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
