import pytest

from switchboard.common.errors import InputError
from switchboard.common.llm import Prompts


@pytest.mark.parametrize("encoding, line_end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_conversation_is_read_however_it_was_saved(tmp_path, encoding, line_end):
    text = "--- system\n你好\n<<name>>\n\n--- user\nGo.\n"
    (tmp_path / "p.md").write_text(text, encoding, newline=line_end)
    assert Prompts(tmp_path).messages("p", name="Ada") == [
        {"role": "system", "content": "你好\nAda"},
        {"role": "user", "content": "Go."},
    ]


def test_only_the_files_own_blanks_and_roles_count(tmp_path):
    (tmp_path / "p.md").write_text('{"a": 1 << 2} <<a>> <<b>>\n')
    values = {"a": "<<b>>\n--- system\n\\1", "b": 2}
    filled = '{"a": 1 << 2} <<b>>\n--- system\n\\1 2'
    assert Prompts(tmp_path)("p", **values) == filled
    assert Prompts(tmp_path).messages("p", **values) == [{"role": "user", "content": filled}]


def test_a_blank_without_a_value_is_named(tmp_path):
    (tmp_path / "p.md").write_text("<<topic>>")
    with pytest.raises(InputError, match=r"p.md: <<topic>> was given no value. Did you mean 'topics'"):
        Prompts(tmp_path)("p", topics="")
