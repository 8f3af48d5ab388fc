import pytest

from switchboard.common.files.textfile import save_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_a_new_version_keeps_the_encoding_and_each_lines_end(tmp_path, encoding, bom):
    (tmp_path / "f").write_bytes(f"{bom}a\r\nb\nc\r\nd\n".encode(encoding))
    save_text(tmp_path / "f", "new\na\nc\né\nf\n")
    assert (tmp_path / "f").read_bytes() == f"{bom}new\na\r\nc\r\né\nf\n".encode(encoding)
