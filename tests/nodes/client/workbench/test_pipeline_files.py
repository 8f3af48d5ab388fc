import pytest

from switchboard.common.errors import InputError
from switchboard.nodes.client.workbench.pipeline_files import list_files, open_file, save_file

SOURCE = "name: 检查\nsteps:\n  - run: echo hi\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def test_a_saved_file_is_listed_and_opens(folder):
    saved = save_file(folder, "ci/check", SOURCE, None)
    assert [(entry["path"], entry["name"]) for entry in list_files(folder)] == [("ci/check.yaml", "检查")]
    assert open_file(folder, "ci/check.yaml") == saved
    assert (folder / "ci/check.yaml").read_bytes() == SOURCE.encode()


def test_a_broken_pipeline_is_listed_and_other_files_are_not(folder):
    (folder / "broken.yml").write_text("steps: [")
    (folder / "flow.yaml").write_text('{"name": "x", "steps": []}')
    (folder / "compose.yaml").write_text("jobs:\n  build:\n    steps: []\n")
    (folder / "binary.yaml").write_bytes(b"\xff\xd8\xff\xe0")
    (folder / ".hidden").mkdir()
    (folder / ".hidden/a.yaml").write_text("steps: []")
    assert [entry["path"] for entry in list_files(folder)] == ["broken.yml", "flow.yaml"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_windows_file_keeps_its_encoding_line_ends_and_mode(folder, encoding):
    file = folder / "a.yaml"
    file.write_bytes("steps:\r\n  - run: echo é\r\n".encode(encoding))
    file.chmod(0o640)
    save_file(folder, "a.yaml", SOURCE, open_file(folder, "a.yaml")["version"])
    assert file.read_bytes() == SOURCE.replace("\n", "\r\n").encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o640


def test_saving_never_replaces_what_was_not_opened(folder):
    opened = save_file(folder, "a.yaml", SOURCE, None)
    (folder / "a.yaml").write_text("steps: [] # changed elsewhere")
    (folder / "agent.yaml").write_text("name: writer")
    for path, version, cause in [
        ("a.yaml", None, "already exists"),
        ("a.yaml", opened["version"], "has changed since"),
        ("agent.yaml", opened["version"], "not a pipeline"),
    ]:
        before = (folder / path).read_bytes()
        with pytest.raises(InputError, match=cause):
            save_file(folder, path, SOURCE, version)
        assert (folder / path).read_bytes() == before


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../a.yaml", "outside"),
        ("out/a.yaml", "outside"),
        (".switchboard/a.yaml", "hidden"),
        ("config.toml", "not a YAML file"),
        ("dataflow.yml", "nodes"),
        ("a\0.yaml", "not a file name"),
    ],
)
def test_files_stay_inside_the_project(folder, path, cause):
    (folder / "out").symlink_to(folder.parent)
    with pytest.raises(InputError, match=cause):
        save_file(folder, path, SOURCE, None)
    with pytest.raises(InputError, match=cause):
        open_file(folder, path)
    assert list(folder.parent.rglob("*.y*ml")) == []


def test_a_name_that_the_disk_refuses_gives_the_cause(folder):
    with pytest.raises(InputError, match="too long"):
        save_file(folder, "a" * 300, SOURCE, None)
