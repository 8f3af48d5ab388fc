"""`file_op` on files with any encoding, BOM and mix of line ends."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.agents.file_op import agent
from switchboard.common.errors import InputError
from tests.agents.file_op.test_changes import patched, preview
from tests.steps import Step

FORMS = [("utf-8", "")] + [
    (name, "\ufeff") for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
]
forms = st.sampled_from(FORMS)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])
texts = st.lists(st.sampled_from("aab é中🙂\u2028") | line_ends, max_size=14).map("".join)
typed = st.text("aab\n\né", max_size=5)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


class Saved:
    def __init__(self, folder, form, text):
        self.encoding, self.bom = form
        self.file = folder / "f"
        self.file.write_bytes((self.bom + text).encode(self.encoding))

    def __call__(self, **input):
        return Step(agent, self.file.parent)(path="f", **input)

    @property
    def text(self):
        whole = self.file.read_bytes().decode(self.encoding)
        assert whole.startswith(self.bom)
        return whole.removeprefix(self.bom)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


def unix(text):
    return re.sub("\r\n?", "\n", text)


@seeded
@given(forms, texts)
def test_what_is_read_and_written_back_has_the_same_bytes(folder, form, text):
    saved = Saved(folder, form, text)
    before = saved.file.read_bytes()
    assert saved(op="read") == text
    saved(op="write", content=saved(op="read"))
    assert saved.file.read_bytes() == before


@seeded
@given(forms, texts, texts)
def test_a_write_saves_exactly_its_content_in_the_files_encoding(folder, form, text, content):
    saved = Saved(folder, form, text)
    saved(op="write", content=content)
    assert saved.text == content


@seeded
@given(forms, texts, typed)
def test_an_append_only_adds_and_brings_no_new_kind_of_line_end(folder, form, text, content):
    saved = Saved(folder, form, text)
    saved(op="append", content=content)
    ends = set(re.findall("\r\n|\r|\n", text)) or {"\n"}
    assert saved.text in [text + content.replace("\n", end) for end in ends]


@seeded
@given(forms, line_ends, typed, typed.filter(bool), typed, typed)
def test_an_edit_does_the_same_whatever_the_line_ends(folder, form, end, head, old, tail, new):
    text = f"{head}{old}{tail}\n"
    saved = Saved(folder, form, text.replace("\n", end))
    saved(op="edit", old=old, new=new, all=True)
    assert saved.text == text.replace(old, new).replace("\n", end)


@settings(seeded, max_examples=400)
@given(forms, texts, typed.filter(bool), typed)
def test_an_edit_changes_its_one_match_or_nothing(folder, form, text, old, new):
    saved, units = Saved(folder, form, text), re.findall("\r\n|.", text, re.DOTALL)
    places = [at for at in range(len(units)) if unix(text).startswith(old, at)]
    if len(places) != 1:
        with pytest.raises(InputError, match="times" if places else "not in the file"):
            saved(op="edit", old=old, new=new)
        assert saved.text == text
        return
    saved(op="edit", old=old, new=new)
    head, tail = "".join(units[: places[0]]), "".join(units[places[0] + len(old) :])
    inside = re.escape(new).replace("\\\n", "(?:\r\n|\r|\n)")
    assert re.fullmatch(re.escape(head) + inside + re.escape(tail), saved.text)


@seeded
@given(
    forms,
    texts,
    st.fixed_dictionaries({"op": st.sampled_from(["write", "append"]), "content": texts})
    | st.fixed_dictionaries(
        {"op": st.just("edit"), "old": typed, "new": texts, "all": st.sampled_from([True, False, "false"])}
    ),
)
def test_the_diff_of_an_approval_is_what_then_happens(folder, form, text, input):
    saved = Saved(folder, form, text)
    diff = preview(folder, {"path": "f"} | input)
    try:
        saved(**input)
    except InputError:
        assert diff is None
    assert saved.text == patched(text, diff or "")
