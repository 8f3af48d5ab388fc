"""After any edits, kills and reruns, a run leaves the files of a clean build."""

import os
import random
import shutil

import pytest

from tests.project import eventually

# Each command first spoils its output, and may be stopped there. `ctl/` is no source of any.
HALF = """echo half > OUT
if test -e ctl/die-NAME; then kill -9 $$; fi
if test -e ctl/hang-NAME; then touch ctl/hanging; sleep 600; fi
"""
NAMES = ("upper", "count", "join", "pack")


def step(name, output, command, **fields):
    spoil = HALF.replace("OUT", output).replace("NAME", name)
    return {
        "id": name,
        "run": f"mkdir -p out/upper out/count out/pack\n{spoil}{command} > {output}",
        **fields,
    }


def pipeline(suffix):
    upper, count = "out/upper/{{item.name}}", "out/count/{{item.name}}"
    return [
        step(
            "upper",
            upper,
            "cat {{item}} shared | tr a-z A-Z",
            for_each="in/*",
            sources=["{{item}}", "shared"],
            outputs=upper,
        ),
        step(
            "count", count, f"wc -c < {upper}", for_each="in/*", sources=upper, outputs=count, after="upper"
        ),
        step(
            "join",
            "out/all",
            "(cd in; for f in *; do echo $f $(< ../out/count/$f); done)",
            outputs="out/all",
            after="count",
        ),
        step("pack", "out/pack/it", f"echo $(< out/all) $TAG {suffix}", outputs="out/pack", after="join"),
    ]


def built(folder):
    """A removed source's outputs stay, as with Make."""
    files = [f"out/{kind}/{file.name}" for kind in ("upper", "count") for file in (folder / "in").iterdir()]
    return {name: (folder / name).read_text() for name in (*files, "out/all", "out/pack/it")}


class Story:
    def __init__(self, space, seed):
        self.space, self.random = space, random.Random(seed)
        self.suffix = self.tag = "x"
        for name in ("in/0", "in/1", "in/2", "shared", "ctl/keep"):
            space.write(name, self.text())

    def text(self):
        return self.random.choice(["a", "b", "ab", "ba"])  # few, so that old states come back

    def pick(self, pattern):
        return self.random.choice(sorted(file for file in self.space.dir.glob(pattern) if file.is_file()))

    def build(self, **body):
        return self.space.run(pipeline(self.suffix), environment={"TAG": self.tag}, **body)

    def edit(self):
        file = self.pick(self.random.choice(["in/*", "shared", "out/**/*"]))
        old = file.stat()
        file.write_text(self.text())
        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))

    def add(self):
        self.space.write(f"in/{self.random.randrange(5)}", self.text())

    def remove(self):
        if (file := self.pick(self.random.choice(["in/*", "out/**/*"]))).name != "2":
            file.unlink()

    def redefine(self):
        setattr(self, self.random.choice(["suffix", "tag"]), self.text())

    def build_one(self):
        self.build(step=self.random.choice(NAMES))

    def build_twice_at_once(self):
        first = self.build(wait=0, force=self.random.random() < 0.5)["id"]
        self.redefine()
        self.build()
        self.space.project.settle(first)

    def die(self):
        self.space.write(flag := f"ctl/die-{self.random.choice(NAMES)}", "")
        self.build(force=self.random.random() < 0.5)
        (self.space.dir / flag).unlink()

    def cancel(self, node=None):
        project, hanging = self.space.project, self.space.dir / "ctl/hanging"
        self.space.write(flag := f"ctl/hang-{self.random.choice(NAMES)}", "")
        id = self.build(wait=0, force=True)["id"]
        eventually(hanging.exists)
        if node:
            project.kill(node)
        eventually(lambda: project.http.post(f"/api/runs/{id}/cancel").is_success)
        project.settle(id)
        (self.space.dir / flag).unlink()
        hanging.unlink()


@pytest.mark.parametrize(("seed", "node"), [(0, None), (1, None), (2, "shell"), (3, "router")])
def test_any_history_ends_with_the_files_of_a_clean_build(space, seed, node):
    story = Story(space, seed)
    story.build()
    moves = [story.edit] * 4 + [story.add, story.remove, story.redefine, story.build_one]
    moves += [story.build_twice_at_once, story.die, story.cancel]
    for round in range(6):
        for move in story.random.choices(moves, k=3):
            move()
        if node and round == 2:
            story.cancel(node)
        assert story.build()["status"] == "succeeded"
        assert built(space.dir) == clean_build(story)
        assert all(step["cached"] for step in story.build()["steps"])


def clean_build(story):
    here, clean = story.space.dir, story.space.dir / "ctl/clean"
    shutil.rmtree(clean, ignore_errors=True)
    story.space.dir = shutil.copytree(here, clean, ignore=shutil.ignore_patterns("out", "ctl"))
    story.build(force=True)
    story.space.dir = here
    return built(clean)
