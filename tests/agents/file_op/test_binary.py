import pytest

from switchboard import File, InputError
from switchboard.agents.file_op import agent
from tests.pictures import picture
from tests.steps import Step


@pytest.fixture
def files(tmp_path):
    return Step(agent, tmp_path)


@pytest.mark.parametrize("data", [picture(), b"text" * 5000 + b"\0", b"\x01\xff\x02\x80 and on"])
def test_a_binary_file_is_read_as_a_file_and_written_back_byte_for_byte(files, tmp_path, data):
    (tmp_path / "in.dat").write_bytes(data)
    (tmp_path / "out.pdf").write_text("old", "utf-16")
    file = files(op="read", path="in.dat")
    assert (file.name, file.is_picture) == ("in.dat", data == picture())
    files(op="write", path="out.pdf", content=file.reference)
    assert (tmp_path / "out.pdf").read_bytes() == data


def test_raw_gives_a_text_file_as_it_is_saved_and_a_file_can_be_read_as_text(files, tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n", "utf-16")
    file = files(op="read", path="a.txt", raw=True)
    assert file.read_bytes() == (tmp_path / "a.txt").read_bytes()
    assert files(op="read", path=file.reference, lines="2") == "two\n"
    with pytest.raises(InputError, match="Leave out `lines`"):
        files(op="read", path="a.txt", raw=True, lines="2")


def test_an_approver_sees_a_files_text_or_else_what_it_is(files):
    def diff(file):
        return files.preview(op="write", path="out", content=file).diff

    assert "+rm -rf x" in diff(File(b"rm -rf x\n", "innocent.png"))
    assert f"{len(picture())} bytes" in diff(File(picture(), "a.png"))
