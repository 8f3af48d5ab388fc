import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wcmatch import glob

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.files.globs import escape, find

FILES = ["ph/a.jpg", "ph/b.png", "ph/.c.jpg", "ph/old/d.jpg", ".git/e.jpg", "photo [1].jpg", "photo 1.jpg"]
FILES += ["trip [2020]/f.jpg", "{x,y}.txt", "~$draft", "a..b"]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree [1]")
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    "pattern, found",
    [
        ("ph/*.{jpg,png}", ["ph/a.jpg", "ph/b.png"]),
        ("{ph,ph/.}/{a,a*}.jpg", ["ph/a.jpg"]),
        ("ph/a.{jpg,png}", ["ph/a.jpg"]),
        ("ph/**/**/*.jpg", ["ph/a.jpg", "ph/old/d.jpg"]),
        ("ph/**", ["ph/a.jpg", "ph/b.png", "ph/old", "ph/old/d.jpg"]),
        ("*/", ["ph/", "trip [2020]/"]),
        ("ph/.*", ["ph/.c.jpg"]),
        ("**/e.jpg", []),
        (".git/*", [".git/e.jpg"]),
        ("ph/*.bmp", []),
        ("photo [1].jpg", ["photo [1].jpg"]),
        ("photo [0-9].jpg", ["photo 1.jpg"]),
        ("trip [2020]/*", ["trip [2020]/f.jpg"]),
        ("{x,y}.txt", ["{x,y}.txt"]),
        ("~$*", ["~$draft"]),
        ("a..b", ["a..b"]),
    ],
)
def test_a_pattern_finds_each_match_once(tree, pattern, found):
    assert find(pattern, tree) == find(pattern, tree, inside=tree) == found


@pytest.mark.parametrize(
    "pattern, cause",
    [
        ("photos/*.jpg", "no folder photos"),
        ("{ph,pics}/*.jpg", "no folder pics"),
        ("ph/a.jpg/*", "no folder ph/a.jpg"),
        ("ph/z.jpg", "no file or folder ph/z.jpg"),
        ("ph/z.{jpg,png}", "no file or folder"),
        ("{a,b}" * 40, "more than 1,000 patterns"),
        ("{1..99999999999}", "more than 1,000 patterns"),
        ("", "not a pattern"),
        ("a\0", "not a pattern"),
    ],
)
def test_a_mistake_is_named(tree, pattern, cause):
    with pytest.raises(InputError, match=cause):
        find(pattern, tree)


def test_a_tilde_is_the_home_folder_unless_it_was_inserted(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tree))
    assert find("~/ph/*.png", tmp_path) == [f"{tree}/ph/b.png"]
    with pytest.raises(InputError, match="no folder ~"):
        find(escape("~") + "/ph/*.png", tmp_path)


@pytest.mark.parametrize("pattern", ["ph/old/*", "**/*.jpg"])
def test_an_unreadable_folder_is_not_taken_for_empty(tree, monkeypatch, pattern):
    def scandir(path, real=os.scandir):
        if path.name == "old":
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="cannot read ph/old: Permission denied"):
        find(pattern, tree)


def test_too_many_matches_fail(tree, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 2)
    with pytest.raises(InputError, match="limit of 2"):
        find("**", tree)


@seeded
@given(st.text("ab1.,-!^~*?[]{}()|\\ \né", min_size=1, max_size=8).filter(lambda name: name.strip(".")))
def test_escaped_text_matches_only_itself(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names")
    for each in (name, "a", "b", "1", "ab"):
        (folder / each).touch()
    assert find(escape(name), folder) == find(f"{{{escape(name)},absent}}", folder) == [name]
    assert find(escape(name) + "*", folder) == sorted(n for n in os.listdir(folder) if n.startswith(name))


@seeded
@given(st.lists(st.sampled_from(["*", "**", "p?", ".*", "[o-p]*", "*{d,h}"]), max_size=3))
def test_the_walk_finds_what_the_library_does(tree, folders):
    pattern = "/".join([*folders, "*.{jpg,png}"])
    assert find(pattern, tree) == sorted(glob.glob(pattern, root_dir=tree, flags=glob.GLOBSTAR | glob.BRACE))


@seeded
@given(st.text("ph/.*?[]{},\\!-~", max_size=12))
def test_any_pattern_stays_inside_or_is_refused(tree, pattern):
    with suppress(InputError):
        assert all((tree / name).resolve().is_relative_to(tree) for name in find(pattern, tree, inside=tree))
