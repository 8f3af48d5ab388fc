import os

import pytest

from switchboard import InputError, StepError
from switchboard.agents.file_op import patterns, ranking, searching
from switchboard.common.secrets.known import keep_secret

pytest_plugins = ["tests.workspace"]


@pytest.mark.parametrize(
    "encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_hit_has_its_path_text_and_line(space, encoding, end):
    space["a/notes.txt"] = end.join(["one", "", "  the Deposit is due", "four"]).encode(encoding)
    hits = [{"path": "a/notes.txt", "text": "  the Deposit is due", "line": 3}]
    assert space.search("deposit") == space.search(r"is d\w+$") == hits
    assert space.search("absent") == []


def test_all_the_words_rank_first_and_rare_words_before_common_ones(space):
    space["a"] = "the end\n" * 50
    space["b"] = "a deposit"
    space["c"] = "deposit of the flat"
    space["d"] = "the flat deposit"
    assert space.paths("The flat deposit?")[:2] == ["d", "c"]
    assert space.paths("the deposit") == ["c", "d", "b"]


def test_a_whole_word_ranks_before_a_part_of_one(space):
    space["a"], space["b"] = "concatenate", "a cat"
    assert space.paths("cat") == ["b", "a"]


@pytest.mark.parametrize(
    "query, text",
    [
        ("季度报告", "这是第三季度报告。"),
        ("预算是多少？", "明年的预算为三百万"),
        ("猫", "我的猫很好"),
        ("GPU价格", "ＧＰＵ 的价格"),
        ("ガイド", "ｶﾞｲﾄﾞです"),
        ("МОСКВА", "в Москва"),
        ("cafe strasse", "Cafe\u0301 Straße"),
        ("حبيبي", "يا حَبيبي"),
        ("किताब", "यह किताब है"),
        ("ISLAK", "ıslak"),
        ("lodz", "Łódź"),
        ("e-mail", "e\u2011mail"),
        ("caf[éè]", "cafe\u0301"),
        ("C++", "in c++ only"),
        ("items[0]", "x = items[0]"),
        ("call(", "call(1)"),
        ("list[", "list[int]"),
        ("->", "a -> b"),
        ("colou?r|hue", "Color"),
        ("^第.章", "第一章"),
        ('"other line"', "an other line"),
    ],
)
def test_words_and_patterns_are_found_in_any_script(space, query, text):
    space["a"], space["b"] = text, "other 别的 c line"
    assert space.paths(query) == ["a"]


def test_an_operator_is_searched_whole(space):
    space["a"], space["b"] = "a <= b", "a = b"
    assert space.paths("<=") == ["a"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_phrase_is_found_with_any_spacing_and_across_a_line_end(space, end):
    lines = ["flat  deposit, flat deposit", "the flat", "  deposit", "flatdeposit", "Flat\tdeposit"]
    space["a"] = end.join(lines)
    for query in ('"flat deposit"', '"flat  deposit"'):
        assert sorted(hit["line"] for hit in space.search(query)) == [1, 2, 5]


def test_a_folder_with_brackets_in_its_name_can_start_a_glob(space):
    space["app/[id]/page.tsx"] = space["app/i/page.tsx"] = "word"
    assert space.paths("word", path="app/[id]/*.tsx") == ["app/[id]/page.tsx"]
    assert space.paths("word", path="app/[hi]/*.tsx") == ["app/i/page.tsx"]


def test_it_says_when_an_older_encoding_may_hide_a_match(space):
    space["a.csv"] = "Müller".encode("cp1252")
    [note] = space.search("Müller")
    assert note["left_out"] and "not UTF-8" in note["text"]


def test_a_pattern_that_would_backtrack_ends(space):
    space["a"] = "a" * 100_000 + "!"
    space["a" * 200] = "x"
    assert space.search("(a+)+$") == []
    assert "no file" in space.search("x", path="*a" * 40 + "b")[0]["text"]


def test_a_pattern_that_uses_up_its_time_fails_the_step(space, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", -1)
    space["a"] = "abab"
    with pytest.raises(StepError, match="too slow"):
        space.search("a[ab]{2000}c")


def test_anchors_hold_in_a_very_long_line(space):
    space["a"] = "x" + "ab" * 20_000 + "y"
    found = [bool(space.search(query)) for query in ("^[ab]", "[ab]$", "^x", "y$")]
    assert found == [False, False, True, True]


@pytest.mark.parametrize(
    "query, cause",
    [("a[", "unclosed"), ("(?<=a)b", "look-around"), (" ", "empty"), ("(a{999}){9999}", "limit")],
)
def test_a_bad_query_names_its_fault(space, query, cause):
    with pytest.raises(InputError, match=cause):
        space.search(query)


def test_a_folder_a_file_or_a_glob_narrows_it(space):
    for name in ("a.py", "a.md", "src/b.py", "src/deep/c.py", "src/d.txt", "[x]/e.py"):
        space[name] = "word"
    assert (
        space.paths("word", path="src/deep") == space.paths("word", path="src/deep/c.py") == ["src/deep/c.py"]
    )
    assert space.paths("word", path="*.py") == ["a.py", "[x]/e.py", "src/b.py", "src/deep/c.py"]
    assert space.paths("word", path="src/*.{py,txt}") == ["src/b.py", "src/d.txt"]
    assert space.paths("word", path="src/**/*.py") == ["src/b.py", "src/deep/c.py"]
    assert space.paths("word", path="[x]") == ["[x]/e.py"]
    with pytest.raises(InputError, match="Did you mean 'src'"):
        space.search("word", path="srcs")


def test_it_says_how_many_matches_were_left_out_and_files_take_turns(space, monkeypatch):
    monkeypatch.setattr(ranking, "_HELD", 5)
    for name in "abcdef":
        space[name] = "word\n" * 100
    *hits, note = space.search("word", limit=7)
    assert [hit["path"] for hit in hits] == [*"abcdefa"]
    assert note["left_out"] and "593 more" in note["text"]


def test_it_says_when_there_are_too_many_files(space, monkeypatch):
    monkeypatch.setattr(searching, "FILES", 1)
    space["a"] = space["b"] = "word"
    assert "past the first 1" in space.search("word")[1]["text"]


def test_a_long_line_is_cut_around_its_match_and_never_through_a_secret(space):
    keep_secret("s3cr3t-" * 40, "TOKEN")
    space["a"] = "x " * 9000 + "needle " + "s3cr3t-" * 40 + " y" * 9000
    for query in ("needle", r"ne+dle\b"):
        text = space.search(query)[0]["text"]
        assert "needle" in text and "s3cr3t" not in text and len(text) < 310


def test_lines_are_counted_through_a_file_of_several_blocks(space):
    space["log"] = "an ordinary line\n" * 200_000 + "needle"
    assert space.search("needle")[0]["line"] == 200_001


def test_a_model_sees_no_line_that_it_could_not_read_unasked(space, tmp_path):
    private = [".env", "config.toml", "prod.env", "a/site.pem", "a/.hidden/notes", "id_rsa"]
    for name in (*private, "open", ".git/config", ".switchboard/notes"):
        space[name] = "word"
    (tmp_path / "outside").write_text("word")
    os.link(space.folder / ".env", space.folder / "hard")
    for link, target in {"soft": ".env", "out": "../outside", "up": "..", "in": "a/.hidden"}.items():
        (space.folder / link).symlink_to(target)
    os.mkfifo(space.folder / "pipe")
    assert space.paths("word") == space.paths("word", path="**") == ["open"]
    for path in (*private, "hard", "soft", "in", "in/*", "out", "up", "up/*", "../*", ".switchboard", "pipe"):
        with pytest.raises(InputError):
            space.search("word", path=path)
    assert not space.model.asked
    assert {hit["path"] for hit in space.person(op="search", query="word")} == {*private, "open", "hard"}


def test_binary_files_are_passed_over_and_older_encodings_are_searched(space):
    space["a.bin"], space["b.txt"] = b"word\0\1", b"word caf\xe9"
    assert space.paths("word") == ["b.txt"]


@pytest.mark.parametrize("input", [{"op": "list"}, {"op": "tree"}, {"op": "search", "query": "word"}])
def test_a_name_that_is_not_utf8_is_shown_but_is_no_data(space, input):
    space["plain"] = "word"
    space.model(**input)
    assert not space.model.ctx.outcome.inexact
    space[os.fsdecode(b"caf\xe9")] = "word"
    assert "caf\ufffd" in str(space.model(**input))
    assert "not UTF-8" in space.model.ctx.outcome.inexact["path"].why
