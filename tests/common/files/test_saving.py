import errno
import os
import resource
import stat
from contextlib import contextmanager

import pytest

from switchboard.common.errors import InputError
from switchboard.common.files.saving import append_to_file, replace_file


@pytest.fixture(params=["alone", "hard link"])
def file(tmp_path, request):
    (tmp_path / "folder").mkdir()
    (file := tmp_path / "folder/f").write_bytes(b"old text")
    if request.param == "hard link":
        (tmp_path / "twin").hardlink_to(file)
    return file


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("data", [b"", b"new", b"a much longer text"])
def test_a_file_keeps_its_mode_and_links(file, tmp_path, data):
    file.chmod(0o2750)
    (tmp_path / "link").symlink_to(file)
    replace_file(tmp_path / "link", data)
    assert (tmp_path / "link").is_symlink() and stat.S_IMODE(file.stat().st_mode) == 0o2750
    assert {each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()} == {data}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("may_chown", [True, False])
def test_a_file_keeps_its_owner(file, monkeypatch, may_chown):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    os.chown(file, 1234, 5678)
    if not may_chown:
        monkeypatch.setattr(os, "chown", refuse)
    replace_file(file, b"new")
    assert (file.stat().st_uid, file.stat().st_gid, file.read_bytes()) == (1234, 5678, b"new")
    assert os.listdir(file.parent) == ["f"]


def test_a_file_keeps_its_extended_attributes(file):
    try:
        os.setxattr(file, "user.tag", b"red")
    except (OSError, AttributeError):
        pytest.skip("no extended attributes here")
    replace_file(file, b"new")
    assert os.getxattr(file, "user.tag") == b"red"


@pytest.mark.parametrize("save", [replace_file, append_to_file])
@pytest.mark.parametrize("room", [4, 12])
def test_a_write_that_stops_part_way_leaves_the_file_as_it_was(file, save, room):
    with pytest.raises(OSError, match="too large"), room_for(room):
        save(file, b"a much longer text")
    assert file.read_bytes() == b"old text" and os.listdir(file.parent) == ["f"]


def test_a_file_that_cannot_be_put_back_names_its_copy(tmp_path, monkeypatch):
    def fsync(handle, real=os.fsync):
        if os.fstat(handle).st_nlink > 1:
            raise OSError(errno.EIO, "Input/output error")
        real(handle)

    (tmp_path / "f").write_bytes(b"old")
    (tmp_path / "twin").hardlink_to(tmp_path / "f")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="may be damaged") as caught:
        replace_file(tmp_path / "f", b"new")
    [copy] = tmp_path.glob(".*.old")
    assert str(copy) in str(caught.value) and copy.read_bytes() == b"old"
