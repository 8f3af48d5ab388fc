import os
import random
import shutil
import subprocess

import pytest

from switchboard.agents.file_op.walk import walk

pytest_plugins = ["tests.workspace"]
PIECES = [
    "a",
    "b",
    "c.log",
    "*",
    "*.log",
    "**",
    "?",
    "[ab]",
    "[!a]",
    "[a-c]*",
    "é",
    "\\#x",
    "a b",
    "[",
    "[]a]",
]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_it_leaves_out_what_git_does(space):
    names = ["c.log", "é", "#x", "a b"]
    for folder in ("", "a/", "b/", "a/b/", "a/b/a/"):
        for name in names:
            space[folder + name] = ""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q"], cwd=space.folder, env=env, check=True)
    dice = random.Random(1)

    def rule():
        path = "/".join(dice.choices(PIECES, k=dice.choice([1, 1, 2, 3])))
        return dice.choice(["", "", "!", "/", "!/", "#"]) + path + dice.choice(["", "", "/", " "])

    for _ in range(150):
        for file in (".gitignore", "a/.gitignore"):
            space[file] = dice.choice(["", "\ufeff"]) + "".join(
                rule() + dice.choice(["\n", "\r\n"]) for _ in "123"
            )
        listed = subprocess.check_output(
            ["git", "ls-files", "-zo", "--exclude-standard"], cwd=space.folder, env=env
        )
        ours = {found.path for found in walk(space.folder, space.folder, bool, print) if not found.is_folder}
        # git matches bytes, so that its `?` is half of an é.
        assert {name for name in ours ^ set(listed.decode().split("\0")[:-1]) if "é" not in name} == set()


def test_outer_rules_hold_in_a_subfolder_and_a_folder_that_is_named_is_searched(space):
    space[".gitignore"] = "*.log\nbuild/\n"
    space["src/a.log"] = space["src/a.txt"] = space["build/b.txt"] = "word"
    assert space.paths("word") == space.paths("word", path="src") == ["src/a.txt"]
    assert space.paths("word", path="build") == ["build/b.txt"]


def test_a_tree_is_indented_and_opens_no_link_and_no_hidden_folder(space):
    space[".gitignore"] = "*.pyc"
    space["src/a.py"] = space["src/a.pyc"] = space[".venv/x"] = space[".switchboard/x"] = ""
    (space.folder / "up").symlink_to("..")
    drawn = ["./", "  .gitignore", "  .venv/ (hidden, not opened)", "  src/", "    a.py", "  up (link)"]
    assert space.model(op="tree").splitlines() == drawn
    assert space.model(op="tree", path="src") == "src/\n  a.py"


def test_a_crowded_folder_does_not_push_others_out_of_a_tree(space):
    for number in range(100):
        space[f"data/{number}"] = ""
    space["src/main.py"] = ""
    drawn = space.model(op="tree", limit=10)
    assert "main.py" in drawn and "… 93 more" in drawn and "left out" in drawn
