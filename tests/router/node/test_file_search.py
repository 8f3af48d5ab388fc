import pytest

from switchboard.common.errors import InputError
from switchboard.router.node.file_search import matching_files


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (tmp_path / "outer.txt").touch()
    (folder / "own.txt").touch()
    (folder / "up").symlink_to("..")
    (folder / "link.txt").symlink_to("../outer.txt")
    (folder / "loop").symlink_to("loop")
    return str(folder)


@pytest.mark.parametrize("pattern", ["../*", "{.,..}/*", ".{.,}/*", r".\./*", "{ROOT,.}/*", "~/*", "up/*"])
def test_a_models_pattern_cannot_name_a_place_outside(work, tmp_path, monkeypatch, pattern):
    monkeypatch.setenv("HOME", str(tmp_path))
    pattern = pattern.replace("ROOT", str(tmp_path))
    with pytest.raises(InputError, match=r"for_each: .*(inside the folder|outside the workspace)"):
        matching_files(pattern, work, confined=True)
    assert any(name.endswith("outer.txt") for name in matching_files(pattern, work, confined=False))


def test_a_models_wildcard_passes_over_links_that_lead_out(work):
    assert matching_files("{*,*/*,**/*}.txt", work, confined=True) == ["own.txt"]
    assert matching_files("{*,*/*}.txt", work, confined=False) == ["link.txt", "own.txt", "up/outer.txt"]
