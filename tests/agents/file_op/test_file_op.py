import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from switchboard import StepError
from switchboard.agents.file_op import agent
from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.secrets.known import keep_secret
from tests.steps import Step

TEXT = "café\n中文 🙂\n"
SAVED = [
    ("utf-8", "", "\n"),
    ("utf-8", "\ufeff", "\r\n"),
    ("utf-16-le", "\ufeff", "\r\n"),
    ("utf-16-be", "\ufeff", "\n"),
    ("utf-32-le", "\ufeff", "\r"),
]
EVERY_OP = [
    {"op": "read"},
    {"op": "list"},
    {"op": "tree"},
    {"op": "search", "query": "kept"},
    {"op": "mkdir"},
    {"op": "delete", "recursive": True},
    {"op": "write", "content": "x"},
    {"op": "append", "content": "x"},
    {"op": "edit", "old": "kept", "new": "x"},
]


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / ".hidden parent" / "工作").mkdir(parents=True)
    return folder


@pytest.fixture
def files(work):
    return Step(agent, work)


def test_only_looking_is_free():
    free = {action.name for action in agent.descriptor().actions if action.risk == "read"}
    assert free == {"read", "list", "search", "tree"}


def test_files_and_folders_come_and_go(files, work):
    files(op="write", path="a/b/note.txt", content=TEXT)
    files(op="append", path="a/log", content="one\n")
    files(op="mkdir", path="a/empty")
    assert files(op="read", path=str(work / "a/b/note.txt")) == TEXT
    assert files(op="list", path="a") == ["a/b/", "a/empty/", "a/log"]
    assert files(op="list", pattern="**/*.txt") == ["a/b/note.txt"]
    assert [each.text for each in files.ctx.outcome.entries] == ["a/b/note.txt", "a/log", "a/empty"]
    files(op="delete", path="a/log")
    files(op="delete", path="a/empty")
    with pytest.raises(InputError, match="not empty"):
        files(op="delete", path="a")
    files(op="delete", path="a", recursive=True)
    assert files(op="list") == []


@pytest.mark.parametrize("encoding, bom, end", SAVED)
def test_edit_and_append_keep_encoding_and_line_ends(files, work, encoding, bom, end):
    (work / "f").write_bytes((bom + TEXT.replace("\n", end)).encode(encoding))
    assert files(op="read", path="f") == TEXT.replace("\n", end)
    files(op="edit", path="f", old="é\n中", new="e\n\\1\n日")
    files(op="append", path="f", content="més\n")
    assert (work / "f").read_bytes() == (bom + "cafe\n\\1\n日文 🙂\nmés\n".replace("\n", end)).encode(
        encoding
    )


def test_an_edit_changes_exactly_one_place_unless_told(files, work):
    (work / "f").write_bytes(b"a\r\nb\na\n")
    for old, cause in [("a", "2 times"), ("z", "not in the file"), ("", "empty")]:
        with pytest.raises(InputError, match=cause):
            files(op="edit", path="f", old=old, new="c")
    files(op="edit", path="f", old="a", new="c", all=True)
    assert (work / "f").read_bytes() == b"c\r\nb\nc\n"


def test_a_write_keeps_the_mode_and_the_link(files, work):
    (work / "run.sh").touch(0o750)
    (work / "link").symlink_to("run.sh")
    (work / "usual").touch()
    files(op="write", path="link", content="new")
    files(op="write", path="fresh", content="")
    assert (work / "link").is_symlink() and (work / "run.sh").read_text() == "new"
    assert stat.S_IMODE((work / "run.sh").stat().st_mode) == 0o750
    assert (work / "fresh").stat().st_mode == (work / "usual").stat().st_mode


@pytest.mark.parametrize("op", ["write", "append"])
def test_a_full_disk_leaves_the_file_as_it_was(files, work, monkeypatch, op):
    def full(_):
        raise OSError(28, "No space left on device")

    (work / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="f: No space left"):
        files(op=op, path="f", content="new")
    assert os.listdir(work) == ["f"] and (work / "f").read_text() == "old"


def test_parallel_edits_all_land(files, work):
    (work / "f").write_text("".join(f"<{number}>" for number in range(40)))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: files(op="edit", path="f", old=f"<{number}>", new="x"), range(40)))
    assert (work / "f").read_text() == "x" * 40


@pytest.mark.parametrize("input", EVERY_OP, ids=lambda input: input["op"])
def test_nothing_outside_the_workspace_or_in_the_state_folder_is_touched(files, work, monkeypatch, input):
    outside = work.with_name(f"{work.name}2")
    monkeypatch.setenv("HOME", str(outside))
    for folder, link in [(outside, "out"), (work / ".switchboard", "state")]:
        folder.mkdir()
        (folder / "f").write_text("kept")
        (work / link).symlink_to(folder)
    for path in [
        f"../{outside.name}/f",
        str(outside / "f"),
        "out/f",
        "out/new/f",
        "no/../out/f",
        "~/f",
        "..",
    ]:
        with pytest.raises(InputError, match="outside the workspace"):
            files(**input, path=path)
    for path in [".switchboard", ".switchboard/f", ".SwitchBoard/f", "state/f", "sub/.switchboard/f"]:
        with pytest.raises(InputError, match="own state"):
            files(**input, path=path)
    assert (outside / "f").read_text() == (work / ".switchboard/f").read_text() == "kept"
    assert files(op="list", pattern="*/*") == []


def test_links_that_lead_out_can_only_be_deleted(files, work):
    (work.parent / "f").write_text("kept")
    (work / "link").symlink_to("../f")
    (work / "dangling").symlink_to("../new")
    (work / "loop").symlink_to("loop")
    (work / "up").symlink_to("..")
    for path in ("link", "dangling", "loop", "loop/../up/f"):
        with pytest.raises(InputError):
            files(op="write", path=path, content="x")
    files(op="delete", path="link")
    assert (work.parent / "f").read_text() == "kept" and not (work.parent / "new").exists()


def test_neither_the_workspace_nor_a_state_folder_goes_with_a_delete(files, work):
    (work / "sub/.switchboard").mkdir(parents=True)
    for path, cause in [(".", "workspace itself"), ("sub/..", "workspace itself"), ("sub", "own state")]:
        with pytest.raises(InputError, match=cause):
            files(op="delete", path=path, recursive=True)


KEY_FILES = [".env", "config.toml", "Config.TOML", ".git/config", "prod.env", "id_rsa"]
KEY_FILES += ["credentials.json", "terraform.tfstate", "site.p12", "tls.key.bak"]


@pytest.mark.parametrize("path", [*KEY_FILES, "link", "twin", ".alias"])
def test_a_model_asks_before_it_reads_what_may_hold_keys(work, path):
    (work / ".git").mkdir()
    for name in (*KEY_FILES, "plain"):
        (work / name).write_text("text")
    (work / "link").symlink_to(".git/config")
    (work / ".alias").symlink_to("plain")
    (work / "twin").hardlink_to(work / ".env")
    model = Step(agent, work, author="model", rejection="rejected")
    with pytest.raises(StepError, match="rejected"):
        model(op="read", path=path)
    assert model(op="read", path="./plain") == model(op="read", path=str(work / "plain")) == "text"
    assert Step(agent, work, author="model")(op="read", path=path) == "text"
    assert Step(agent, work, rejection="rejected")(op="read", path=path) == "text"


def test_a_hard_link_is_as_private_as_its_other_name_at_any_depth(work):
    (work / "app").mkdir()
    for name, twin in (("app/.env", "twin"), ("app/notes", "plain")):
        (work / name).write_text("text")
        (work / twin).hardlink_to(work / name)
    model = Step(agent, work, author="model", rejection="rejected")
    for input in ({"op": "read"}, {"op": "append", "content": "more"}):
        with pytest.raises(StepError, match="rejected"):
            model(path="twin", **input)
    assert model(op="read", path="plain") == "text"
    assert {hit["path"] for hit in model(op="search", query="text")} == {"app/notes", "plain"}


@pytest.mark.parametrize(
    "input, cause",
    [
        ({"op": "read", "path": "image.png", "lines": "1"}, "image.png: this is a binary file"),
        ({"op": "append", "path": "image.png", "content": "x"}, "binary file"),
        ({"op": "read", "path": "latin.txt"}, "line 2 is not UTF-8"),
        ({"op": "read", "path": "Latin.text"}, "no such file. Did you mean 'latin.txt'"),
        ({"op": "read", "path": "."}, "a folder"),
        ({"op": "read", "path": "pipe"}, "a pipe"),
        ({"op": "write", "path": "pipe", "content": ""}, "a pipe"),
        ({"op": "write", "path": "new/", "content": ""}, "a folder"),
        ({"op": "read", "path": "huge"}, "the limit is"),
        ({"op": "read", "path": "a\0"}, "not a path"),
        ({"op": "read", "path": "x" * 300}, "too long"),
        ({"op": "write", "path": "huge/f", "content": ""}, "Not a directory"),
        ({"op": "mkdir", "path": "huge"}, "File exists"),
        ({"op": "delete", "path": "missing"}, "No such file"),
        ({"op": "list", "path": "huge"}, "not a folder"),
        ({"op": "list", "pattern": "../*"}, "inside the folder"),
    ],
)
def test_bad_input_names_its_cause(files, work, input, cause):
    (work / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    (work / "latin.txt").write_bytes("menu\ncafé\n".encode("latin-1"))
    os.mkfifo(work / "pipe")
    (work / "huge").write_bytes(b"x" * (limits.REQUEST_BYTES + 1))
    with pytest.raises(InputError, match=cause):
        files(**input)


def test_a_key_is_read_and_written_as_it_is(work, files):
    keep_secret("made-up-saved-key-1", "KEY")
    (work / "app.ini").write_text("key = made-up-saved-key-1\n")
    files(op="write", path="app.ini", content=files(op="read", path="app.ini") + "# [redacted]\n")
    assert (work / "app.ini").read_text() == "key = made-up-saved-key-1\n# [redacted]\n"


def test_a_wildcard_does_not_lead_into_hidden_folders(files):
    for path in (".venv/lib/a.py", "src/b.py", ".c.py"):
        files(op="write", path=path, content="")
    assert files(op="list", pattern="**/*.py") == [".c.py", "src/b.py"]
    assert files(op="list", pattern=".venv/**/*.py") == [".venv/lib/a.py"]


def test_a_list_takes_braces_and_says_when_nothing_matches(files):
    for path in ("ph/a.jpg", "ph/b.png", "ph/c.gif"):
        files(op="write", path=path, content="")
    assert files(op="list", path="ph", pattern="*.{jpg,png}") == ["ph/a.jpg", "ph/b.png"]
    assert not files.said["progress"]
    assert files(op="list", path="ph", pattern="*.bmp") == []
    assert files.said["progress"] == "Nothing in ph matches *.bmp\n"
    with pytest.raises(InputError, match="no folder photos"):
        files(op="list", pattern="photos/*.jpg")


@pytest.mark.parametrize("path", ["out//", "out//sub", "out/.", "out/sub/..", ""])
def test_an_empty_piece_of_a_path_never_widens_a_delete(files, work, path):
    files(op="write", path="out/sub/f", content="kept")
    with pytest.raises(InputError, match=r"a name is missing|not a path"):
        files(op="delete", path=path, recursive=True)
    assert (work / "out/sub/f").read_text() == "kept"


@pytest.mark.parametrize("umask", [0o077, 0o002, 0])
def test_new_files_and_folders_get_their_mode_from_the_caller(work, umask):
    files, before = Step(agent, work, umask=umask), work.stat().st_mode
    files(op="write", path="a/b/f", content="")
    files(op="append", path="c/f", content="")
    files(op="mkdir", path="d/e")
    modes = {(each.is_dir(), stat.S_IMODE(each.stat().st_mode)) for each in work.rglob("*")}
    assert modes == {(True, 0o777 & ~umask), (False, 0o666 & ~umask)}
    assert work.stat().st_mode == before


@pytest.mark.parametrize("lines", [20_000, 400_000])
@pytest.mark.parametrize(
    "input",
    [
        {"op": "append", "content": "x"},
        {"op": "edit", "old": "caf", "new": ""},
        {"op": "write", "content": "é"},
    ],
)
def test_an_older_encoding_is_refused_however_late_it_shows(files, work, input, lines):
    (work / "f").write_bytes(saved := ("line\n" * lines + "café").encode("cp1252"))
    with pytest.raises(InputError, match=f"line {lines + 1} is not UTF-8"):
        files(**input, path="f")
    assert (work / "f").read_bytes() == saved


@pytest.mark.parametrize(
    "saved, content, result",
    [
        (b"caf\xe9", "tea", b"tea"),
        (b"\x89PNG\0", "é", "é".encode()),
        ("a".encode("utf-8-sig"), "\ufeffb", "b".encode("utf-8-sig")),
        (b"a\r\n", "b\n", b"b\n"),
    ],
)
def test_a_write_saves_its_content_over_any_file_that_can_hold_it(files, work, saved, content, result):
    (work / "f").write_bytes(saved)
    files(op="write", path="f", content=content)
    assert (work / "f").read_bytes() == result


@pytest.mark.parametrize(
    "saved, old, cause",
    [
        (b"a\r\nb\r\n", "a\n\nb", "not in the file"),
        (b"aaa", "aa", "overlap"),
        (b"}\r\n}\r\n}\r\n", "}\n}", "overlap"),
    ],
)
def test_an_edit_needs_one_whole_match(files, work, saved, old, cause):
    (work / "f").write_bytes(saved)
    with pytest.raises(InputError, match=cause):
        files(op="edit", path="f", old=old, new="x")


@pytest.mark.parametrize(
    "saved, old, new, result",
    [
        (b"a\nb\r\nc\n", "b", "x\ny", b"a\nx\r\ny\r\nc\n"),
        (b"a\nb\r\nc\n", "a\nb\nc", "z\na\nb\nC", b"z\r\na\nb\r\nC\n"),
        (b"1%\r2%\ndone\n", "1%", "a\nb", b"a\nb\r2%\ndone\n"),
        (b"a\r\nb\r\n", "a\r", "x\r", b"x\r\nb\r\n"),
        (b"a\r\nb\r\n", "\r", "", b"a\nb\n"),
        (b"a\r\nb\r\n", "\r\n", "\n", b"a\nb\n"),
        (b"a\nb\r\n", "\n", "\r\n", b"a\r\nb\r\n"),
    ],
)
def test_line_ends_change_only_when_the_edit_says_so(files, work, saved, old, new, result):
    (work / "f").write_bytes(saved)
    files(op="edit", path="f", old=old, new=new, all=True)
    assert (work / "f").read_bytes() == result


def test_an_append_ends_its_lines_as_the_last_line_does(files, work, monkeypatch):
    monkeypatch.setattr(limits, "MIB", 1)  # so that every character and line end is cut in two
    for saved, end in [("é\r2%\n3%\r", "\n"), ("é\nb\r\nc", "\r\n"), ("é\r", "\r"), ("é", "\n")]:
        (work / "f").write_bytes(saved.encode())
        files(op="append", path="f", content="x\n")
        assert (work / "f").read_bytes() == f"{saved}x{end}".encode()


def test_a_refused_change_creates_no_folder(files, work):
    for input in [{"op": "write", "content": "x"}, {"op": "append", "content": "x"}]:
        with pytest.raises(InputError, match="names a folder"):
            files(**input, path="a/b/")
    assert not os.listdir(work)
