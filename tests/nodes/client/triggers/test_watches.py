"""Real files, on a clock that the test sets. examples/drop-folder has a real dataflow."""

import json
import os
import random
import shutil
import time

import pytest

from switchboard.nodes.client.triggers import folder
from tests.nodes.client.triggers.world import World


class Watched(World):
    told = 0

    def watch(self, pattern="inbox/*", step="{agent: look}"):
        time.sleep(0.02)  # so that the files before it are older by the file system's clock
        self.write("p.yaml", f"on: {{files: '{pattern}'}}\nsteps: [{step}]\n")
        self.tick()

    def settle(self):
        """The paths whose runs have started since the last call."""
        for _ in range(3):
            self.tick(4)
        paths, self.told = [event["path"] for event in self.events[self.told :]], len(self.runs)
        return sorted(paths)


@pytest.fixture
def world(tmp_path):
    (tmp_path / "project/inbox").mkdir(parents=True)
    return Watched(tmp_path / "project")


def test_each_new_or_changed_file_starts_one_run_and_older_ones_none(world):
    old = world.write("inbox/old.txt", "old")
    world.watch()
    new = world.write("inbox/早 报.txt", "one")
    (world.project / "inbox/folder").mkdir()
    os.mkfifo(world.project / "inbox/pipe")
    assert world.settle() == ["inbox/早 报.txt"]
    assert world.events == [
        {"path": "inbox/早 报.txt", "name": "早 报.txt", "stem": "早 报", "suffix": ".txt", "parent": "inbox"}
    ]
    old.touch()
    new.write_text("one")
    assert world.settle() == []
    times = new.stat()
    new.write_text("two")
    os.utime(new, ns=(times.st_atime_ns, times.st_mtime_ns))
    old.write_text("new")
    assert world.settle() == ["inbox/old.txt", "inbox/早 报.txt"]


def test_a_run_waits_for_a_writer_that_pauses_or_keeps_its_file_open(world):
    world.watch()
    for _ in range(4):
        with open(world.project / "inbox/pieces", "a") as pieces:
            pieces.write("x")
        world.tick()
        world.tick()
    assert world.events == []
    with open(world.project / "inbox/open", "w") as slow:
        slow.write("half")
        slow.flush()
        assert world.settle() == ["inbox/pieces"]
        assert world.settle() == []
    assert world.settle() == ["inbox/open"]


@pytest.mark.parametrize(
    "name", [".a.pdf.Xq3", "a.pdf.part", "a.pdf.crdownload", "a.TMP", "~$a.pdf", "a.pdf~"]
)
def test_a_file_counts_once_it_has_its_real_name(world, name):
    world.watch()
    draft = world.write(f"inbox/{name}", "whole")
    if name.endswith(".part"):
        world.write("inbox/a.pdf", "")
    assert world.settle() == []
    draft.rename(draft.with_name("a.pdf"))
    assert world.settle() == ["inbox/a.pdf"]


def test_a_renamed_file_is_not_new_but_one_that_is_dropped_again_is(world):
    world.watch("inbox/**/*.txt")
    file = world.write("inbox/deep/a.txt", "a")
    assert world.settle() == ["inbox/deep/a.txt"]
    file = file.rename(world.project / "inbox/b.txt")
    assert world.settle() == []
    away = file.rename(world.project / "b.txt")
    assert world.settle() == []
    away.rename(file)
    assert world.settle() == ["inbox/b.txt"]


def test_files_that_come_back_with_their_drive_or_in_a_copy_are_not_new(world):
    world.watch()
    world.write("inbox/a.txt", "a")
    assert world.settle() == ["inbox/a.txt"]
    drive = (inbox := world.project / "inbox").rename(world.project / "drive")
    assert world.settle() == [] and "no folder inbox" in world.views()[0]["error"]
    inbox.mkdir()
    assert world.settle() == []
    drive.replace(inbox)
    assert world.settle() == []
    copy = Watched(shutil.copytree(world.project, world.project.with_name("copy"), copy_function=shutil.copy))
    copy.write("inbox/b.txt", "b")
    assert copy.settle() == ["inbox/b.txt"]


def test_a_folder_that_comes_later_is_all_new(world):
    world.write("prepared/a.txt", "a")
    world.watch("later/*")
    (world.project / "prepared").rename(world.project / "later")
    assert world.settle() == ["later/a.txt"]


def test_a_wider_glob_owes_nothing_for_the_past_and_forgets_nothing(world):
    world.watch("inbox/*.txt")
    for name in ("a.txt", "a.md"):
        world.write(f"inbox/{name}", "a")
    world.watch("inbox/*")
    assert world.settle() == ["inbox/a.txt"]


def test_a_name_that_is_not_utf8_is_reported_and_holds_up_no_other(world):
    world.watch()
    odd = world.write("inbox/\udcff.txt", "a")
    world.write("inbox/b.txt", "b")
    assert world.settle() == ["inbox/b.txt"]
    assert "not UTF-8" in world.views()[0]["error"]
    odd.rename(odd.with_name("a.txt"))
    assert (world.settle(), world.views()[0]["error"]) == (["inbox/a.txt"], None)


def test_many_files_take_turns_and_all_get_their_run(world):
    world.watch()
    world.ends_runs = False
    names = [f"inbox/{number:02}" for number in range(20)]
    for name in names:
        world.write(name, name)
    first = world.settle()
    assert len(first) == 16
    for run in world.runs.values():
        run.end()
    assert sorted(first + world.settle()) == names


@pytest.mark.parametrize("seed", range(5))
def test_no_crash_or_prune_loses_or_doubles_a_run(world, seed):
    def crash():
        raise OSError("the node dies here")

    chance, expected = random.Random(seed), []
    world.watch()
    for round in range(6):
        for name in chance.sample("abcdef", chance.randint(1, 3)):
            expected.append(f"inbox/{name}")
            world.write(expected[-1], f"round {round}")
        for _ in range(chance.randint(0, 4)):
            world.after_start = crash
            world.tick(2)
            world.tick(3)
            (world.project / chance.choice(expected)).touch()
            with next(world.project.glob(".switchboard/watched/*")).open("ab") as store:
                store.write(b'\n["File","inbox/a",[1,')
            world.restart()
            if chance.random() < 0.5:
                world.prune()
        world.after_start = lambda: None
        world.settle()
        assert sorted(event["path"] for event in world.events) == sorted(expected)


def during_run(world, *names):
    """Writes files while the latest run's step is running."""
    for name in names:
        world.write(name, os.urandom(8).hex())
    list(world.runs.values())[-1].end()


@pytest.mark.parametrize(
    ("step", "output"),
    [
        ("{agent: change, input: {path: 'inbox/{{params.event.stem}}.md'}}", "inbox/a.md"),
        ("{agent: change, input: {path: '{{params.event.path}}'}}", "inbox/a.txt"),
        ("{run: 'sort {{params.event.path}} > inbox/sorted.txt'}", "inbox/sorted.txt"),
        ("{run: 'echo done >> \"{{params.event.path}}\"'}", "inbox/a.txt"),
        ("{run: 'python3 tool.py {{params.event.path}}'}", "inbox/a_summary.txt"),
    ],
)
def test_a_runs_own_output_starts_nothing_but_a_file_dropped_meanwhile_does(world, step, output):
    world.write("tool.py", 'path.with_name(f"{path.stem}_summary{path.suffix}").write_text("...")')
    world.watch(step=step)
    world.ends_runs = False
    world.write("inbox/a.txt", "a")
    assert world.settle() == ["inbox/a.txt"]
    during_run(world, output, "inbox/a-final.txt")
    world.restart()
    world.ends_runs = True
    assert world.settle() == ["inbox/a-final.txt"]
    time.sleep(0.02)
    world.write(output, "a person's edit")
    assert world.settle() == [output]


@pytest.mark.parametrize(
    ("step", "dropped"),
    [
        ("{run: 'cp {{params.event.path}} archive/latest.txt'}", "inbox/latest.txt"),
        ("{run: 'cp {{params.event.path}} done/{{params.event.stem}}_final.txt'}", "inbox/a_final.txt"),
        ("{run: 'date > latest.txt', cwd: archive}", "inbox/latest.txt"),
        ("{agent: change, input: {path: 'done/{{params.event.stem}}.md'}}", "inbox/a.md"),
    ],
)
def test_a_file_that_is_named_like_an_output_in_another_folder_gets_its_run(world, step, dropped):
    world.watch(step=step)
    world.ends_runs = False
    world.write("inbox/a.txt", "a")
    world.settle()
    during_run(world, dropped)
    assert world.settle() == [dropped]


def test_the_log_tells_once_of_a_file_that_is_taken_for_an_output(world, capsys):
    world.watch(step="{id: date, run: 'date > latest.txt', cwd: inbox}")
    world.ends_runs = False
    world.write("inbox/a.txt", "a")
    world.settle()
    during_run(world, "inbox/latest.txt")
    assert world.settle() == []
    [run] = world.runs
    assert capsys.readouterr().out == (
        f"inbox/latest.txt starts no run: it is taken for an output of step date in run {run}.\n"
    )


def test_a_file_that_is_saved_again_while_its_run_reads_it_gets_another(world):
    world.watch(step="{run: 'grep -i x {{params.event.path}} >> log'}")
    world.ends_runs = False
    world.write("inbox/a.txt", "a")
    world.settle()
    during_run(world, "inbox/a.txt")
    assert world.settle() == ["inbox/a.txt"]


def start_run(world, *commands):
    """For inbox/a.txt, which FILE stands for."""
    steps = [each if each.startswith("{") else json.dumps({"run": each}) for each in commands]
    world.watch(step=", ".join(steps).replace("FILE", "{{params.event.path}}"))
    world.ends_runs = False
    file = world.write("inbox/a.txt", "a")
    assert world.settle() == ["inbox/a.txt"]
    return file, list(world.runs.values())[-1]


def save_again(file):
    """The same content in a new file, with no look in between."""
    time.sleep(0.02)  # so that the file system's clock has moved on
    file.with_name(".draft").write_bytes(file.read_bytes())
    file.with_name(".draft").replace(file)


@pytest.mark.parametrize("moment", ["during the run", "after it", "during downtime"])
@pytest.mark.parametrize(
    "step",
    [
        "cat FILE >> log; rm FILE",
        "c=$(cat FILE); mv FILE done/; echo FILE >> log",
        'f=FILE; wc "$f" && mv -- "$f" "$DONE"',
        "cd inbox && mv -t ../done {{params.event.name}}",
        "{agent: change, input: {op: delete, path: 'FILE'}}",
    ],
)
def test_a_file_that_its_run_removed_is_new_however_soon_it_is_back(world, step, moment):
    file, run = start_run(world, step)
    for _ in range(2):
        if moment != "during the run":
            run.end()
        save_again(file)
        run.end()
        if moment == "during downtime":
            world.restart()
        assert world.settle() == ["inbox/a.txt"]
        run = list(world.runs.values())[-1]


def test_a_file_that_is_moved_straight_back_is_new(world):
    file, run = start_run(world, "if grep a FILE; then mv FILE .; fi")
    away = file.rename(world.project / "a.txt")
    run.end()
    time.sleep(0.02)
    away.rename(file)
    assert world.settle() == ["inbox/a.txt"]


def test_a_touch_before_the_removal_starts_nothing(world):
    file, run = start_run(world, "sleep 60; rm FILE")
    save_again(file)
    assert world.settle() == []
    file.unlink()
    run.end()
    assert world.settle() == []


def test_a_file_that_is_seen_to_outlast_a_removal_may_be_saved_again(world):
    file, run = start_run(world, "grep a FILE || rm FILE")
    run.end()
    world.tick()
    save_again(file)
    assert world.settle() == []


@pytest.mark.parametrize(
    "step", ["cat FILE", "cp FILE tmp; rm tmp", "rm -f done/a.txt FILE.bak", "sort FILE > t; mv t FILE"]
)
def test_saving_the_same_content_starts_nothing_where_no_step_removes_the_file(world, step):
    file, run = start_run(world, step)
    run.end()
    save_again(file)
    assert world.settle() == []


@pytest.mark.parametrize(
    "steps",
    [
        ["sed -i s/x/y/ FILE"],
        ["sort FILE > tmp; rm FILE; mv tmp FILE"],
        ['f=FILE; mv "$f" tmp; sort tmp > "$f"'],
        ['f=FILE; sort "$f" > tmp; mv tmp "$f" 2>/dev/null'],
        ["mv FILE tmp; convert tmp FILE"],
        ["mv FILE work/; mv work/* inbox/"],
        ["mv FILE tmp", 'f=FILE; cp tmp "$f"'],
        ["tidy FILE; if ! check FILE; then rm FILE; fi"],
        ["tidy FILE; check FILE && rm FILE; echo done"],
    ],
)
def test_a_run_that_rewrites_its_file_with_the_same_content_starts_no_other(world, steps):
    file, run = start_run(world, *steps)
    for _ in steps[1:]:
        run.finish(run.running[0])
    save_again(file)
    run.end()
    assert world.settle() == []


def test_a_run_that_rewrites_its_file_and_fails_to_remove_it_starts_no_other(world):
    file, run = start_run(world, "tidy FILE && rm FILE")
    save_again(file)
    run.finish(run.running[0], error="exit code 1")
    assert world.settle() == []


def test_outputs_that_no_step_names_cannot_keep_a_loop_going(world):
    world.watch(step="{run: mystery}")
    world.ends_runs = False
    world.write("inbox/first", "a")
    for name in "qrstuvwxyz":
        world.tick(60)
        if world.settle():
            time.sleep(0.06)  # out of reach of the run before
            during_run(world, f"inbox/{name}")
            time.sleep(0.02)
    assert len(world.runs) == 5
    assert "5 runs in a row" in world.views()[0]["error"]
    world.tick(1000)
    assert len(world.runs) == 6


def test_a_models_watch_is_held_and_catches_up_once_a_person_saves_it(world):
    world.tick()
    with world.models_step():
        world.watch()
    world.write("inbox/a.txt", "a")
    assert world.settle() == []
    assert world.views()[0]["held"]["file"] == "p.yaml"
    time.sleep(0.06)
    (world.project / "p.yaml").touch()
    assert world.settle() == ["inbox/a.txt"]


def test_a_look_at_a_quiet_folder_lists_nothing_and_checks_only_some_files(world, monkeypatch):
    monkeypatch.setattr(folder, "_FILES_PER_LOOK", 10)
    monkeypatch.setattr(folder, "_COARSEST_CLOCK_NS", 0)
    files = [world.write(f"inbox/{number}", "old") for number in range(100)]
    world.watch()
    stamp, checked = folder.Folder.stamp, []
    monkeypatch.setattr(folder.Folder, "stamp", lambda self, name: checked.append(name) or stamp(self, name))
    monkeypatch.setattr(folder.globs, "survey", None)
    world.tick()
    assert len(checked) == 10
    files[50].write_text("new")
    for _ in range(10):
        world.tick()
    assert world.settle() == ["inbox/50"]


@pytest.mark.parametrize("pattern", ["later", "later/", "{inbox,later}", "l*/"])
def test_a_folder_stands_for_the_files_in_it_also_if_it_comes_later(world, pattern):
    world.watch(pattern)
    for name in ("later/a.txt", "later/deep/b.txt", "later/.hidden", "later/c.part"):
        world.write(name, name)
    assert world.settle() == ["later/a.txt", "later/deep/b.txt"]


@pytest.mark.parametrize(
    "line",
    [
        "on: {file: x}",
        "On: {files: x}",
        "on: push",
        "on: {}",
        "on: {webhook: }",
        "Schedule: '@daily'",
        "cron: x",
    ],
)
def test_a_misspelt_trigger_is_listed_with_its_mistake(world, line):
    world.write("p.yaml", f"steps: [{{agent: look}}]\n{line}\n")
    world.write("plain.yaml", "steps: [{agent: look, input: {files: x}}]\n")
    world.tick()
    [view] = world.views()
    assert (view["kind"], view["error"][:9]) == ("unknown", "p.yaml:2:")
