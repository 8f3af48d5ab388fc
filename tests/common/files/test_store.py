import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from switchboard.common.errors import InputError
from switchboard.common.files.store import MissingContentError, Store, sweep


def stored_files(project):
    return {path.stat().st_ino for path in (project / ".switchboard").glob("*/**/*") if path.is_file()}


def test_content_comes_back_by_its_hash_and_only_its_owner_can_read_it(tmp_path):
    store = Store("a", tmp_path)
    content = store.add([b"\x00\xff", b"", b"rest"])
    assert content == (hashlib.sha256(b"\x00\xffrest").hexdigest(), 6)
    assert store.read(content.sha256) == b"\x00\xffrest"
    assert store.path(content.sha256).stat().st_mode & 0o777 == 0o400


def test_the_same_content_is_stored_once_and_freed_with_its_last_run(tmp_path):
    for run in "aab":
        content = Store(run, tmp_path).add(b"same")
    Store("b", tmp_path).share(content.sha256, Store("c", tmp_path))
    assert len(stored_files(tmp_path)) == 1
    for run in "ab":
        shutil.rmtree(tmp_path / ".switchboard/runs" / run)
    sweep(tmp_path)
    assert Store("c", tmp_path).read(content.sha256) == b"same"
    Store("c", tmp_path).release(content.sha256)
    sweep(tmp_path)
    assert not stored_files(tmp_path)


def test_a_run_cannot_open_what_another_run_or_shelf_holds(tmp_path):
    sha256 = Store("a", tmp_path).add(b"private").sha256
    Store("b", tmp_path).add(b"other")
    for name in (sha256, f"../../a/content/{sha256}", ""):
        for store in (Store("b", tmp_path), Store("a", tmp_path, shelf="undo")):
            with pytest.raises(MissingContentError):
                store.read(name)
    with pytest.raises(InputError, match="not a run's id"):
        Store("../a", tmp_path)


def test_a_write_that_fails_leaves_nothing(tmp_path):
    def broken():
        yield b"start"
        raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        Store("a", tmp_path).add(broken())
    assert not stored_files(tmp_path)


def test_damage_is_noticed_and_does_not_spread_to_a_later_run(tmp_path):
    first, second = Store("a", tmp_path), Store("b", tmp_path)
    sha256 = first.add(b"right").sha256
    first.path(sha256).chmod(0o600)
    first.path(sha256).write_bytes(b"wrong")
    with pytest.raises(MissingContentError, match="was changed"):
        first.read(sha256)
    second.add(b"right")
    assert second.read(sha256) == b"right"


def test_writers_and_a_sweep_may_work_at_once(tmp_path):
    def work(number):
        store = Store(f"run{number % 4}", tmp_path)
        content = store.add(b"shared")
        sweep(tmp_path)
        return store.read(content.sha256)

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(work, range(40))) == {b"shared"}
