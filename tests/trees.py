"""Random folders of files, and crashes at a chosen point of a change to them."""

import os
import shutil
import stat
import traceback
from contextlib import suppress
from pathlib import Path

from switchboard.common.files.changes.change_set import ChangeSet

NAMES = ["a", "b", "c d", "é", os.fsdecode(b"\xff\n")]
LARGE = b"0123456789abcde\n" * 5000
CONTENTS = [b"", b"one\n", b"one\r\ntwo\r\n", b"\0\xff", LARGE]
_WRITES = ["open", "fsync", "replace", "unlink", "mkdir", "rmdir", "chmod", "symlink", "link", "utime"]


def snapshot(root):
    """Each path's type, mode and content."""
    tree = {}
    for parent, folders, files in os.walk(root):
        for name in [*folders, *files]:
            path = root / parent / name
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            tree[str(path.relative_to(root))] = stat.filemode(path.lstat().st_mode), content
    return tree


def scramble(root, random, times):
    """Changes a tree in every way that a command can."""
    for _ in range(times):
        paths = sorted(root / path for path in snapshot(root))
        real = [path for path in paths if not path.is_symlink()]
        place = random.choice([root, *filter(os.path.isdir, real)]) / random.choice(NAMES)
        files = list(filter(os.path.isfile, real))
        match random.choice(
            ["file", "file", "folder", "folder", "link", "pipe", "remove", "move", "mode", "add"]
        ):
            case "file":
                _clear(place).write_bytes(random.choice(CONTENTS))
            case "folder":
                _clear(place).mkdir()
            case "link":
                _clear(place).symlink_to(random.choice([*NAMES, "."]))
            case "pipe":
                os.mkfifo(_clear(place))
            case "remove":
                _clear(place)
            case "move" if paths:
                with suppress(OSError):
                    random.choice(paths).rename(place)
            case "mode" if real:
                random.choice(real).chmod(random.choice([0o700, 0o755, 0o775]))
            case "add" if files:
                with random.choice(files).open("ab") as file:
                    file.write(random.choice(CONTENTS))


def random_changes(root, copy, random):
    """A change set for `root`, and the tree that it should give."""
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    for path, (mode, content) in snapshot(root).items():
        if mode[0] == "l":
            (copy / path).symlink_to(content)
            continue
        {"d": Path.mkdir, "p": os.mkfifo, "-": Path.touch}[mode[0]](copy / path)
        if content:
            (copy / path).write_bytes(content)
        shutil.copymode(root / path, copy / path)
    scramble(copy, random, random.randint(1, 8))
    changes, wanted = ChangeSet(root), snapshot(copy)
    for path in snapshot(root).keys() - wanted.keys():
        changes.remove(path)
    for path in wanted:
        changes.put(path, copy / path)
    return changes, wanted


def killed_at(call, work):
    """Does `work` in a process that dies before its `call`th change to the disk. False if it ended."""
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, 9), "the work failed"
        return code == 9
    left = iter(range(call))

    def dying(real):
        return lambda *arguments, **options: (
            os._exit(9) if next(left, None) is None else real(*arguments, **options)
        )

    try:
        for name in _WRITES:
            setattr(os, name, dying(getattr(os, name)))
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _clear(place):
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    place.unlink(missing_ok=True)
    return place
