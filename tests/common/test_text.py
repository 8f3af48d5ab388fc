import os
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.text import as_text, one_line, printable, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_are_read_as_people_save_them(tmp_path, encoding):
    (tmp_path / "f").write_bytes("name: café 中文 🙂\r\n".encode(encoding))
    assert read_text(tmp_path / "f") == "name: café 中文 🙂\r\n"


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_text(file := tmp_path / "f")
    file.write_bytes("menu\ncafé\n".encode("cp1252"))
    with pytest.raises(InputError, match="f:2: this is not UTF-8"):
        read_text(file)
    os.truncate(file, limits.REQUEST_BYTES + 1)
    with pytest.raises(InputError, match="the limit is"):
        read_text(file)


def test_values_become_text():
    assert [as_text(value) for value in ("a", None, True, {"k": "中"})] == ["a", "", "true", '{"k": "中"}']


def test_a_terminal_is_shown_escapes_and_keeps_other_scripts():
    assert printable("\x1b[2J中\u202e\r\n\tb\r") == "\\x1b[2J中\\u202e\n\tb\\r"


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(), st.integers(1, 40))
def test_one_line_is_short_and_holds_no_control_character(text, size):
    line = one_line(text, size)
    assert len(line) <= size and not any(unicodedata.category(each) in ("Cc", "Zl", "Zp") for each in line)
