import io
import json
import random
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, SecretStr

from switchboard import Agent, File, Image, InputError, StepError, Template
from switchboard.common.values.binary import has_content, with_references
from switchboard.common.values.files import RunHolder, holding
from switchboard.common.values.references import for_model, hashes_in, references_in, replace_written
from tests.pictures import picture


@pytest.fixture(autouse=True)
def in_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    with holding(RunHolder("run")):
        yield


class Scan(BaseModel):
    pages: list[Image]
    signature: bytes
    note: str | File = ""


@dataclass
class Pair:
    data: bytes
    file: File


agent = Agent("scans", "Takes scans.")


@agent.action
def take(scan: Scan):
    return scan


@agent.action
def run(command: Template):
    return command.values


def call(op, **input):
    return agent.handlers[op].call(input, None)


def test_bytes_and_files_make_a_round_trip_from_any_depth():
    scan = Scan(pages=[Image(picture(), "a.png")], signature=b"\xff\0", note=File(b"hi", "n.txt"))
    sent = json.loads(json.dumps(with_references(scan)))
    assert [each["size"] for each in references_in(sent)] == [len(picture()), 2, 2]
    assert call("take", scan=sent) == scan
    assert call("take", scan={"pages": [], "signature": "text"}).signature == b"text"


def test_content_is_found_in_any_container_and_a_loop_does_not_hang_the_search():
    pair = {"in": (Pair(b"\0", File(b"1")),)}
    assert has_content(pair) and len(references_in(with_references(pair))) == 2
    (loop := ["text", 1]).append(loop)
    assert not has_content(loop)


def test_a_reference_opens_nothing_that_its_run_does_not_hold():
    with holding(RunHolder("other")):
        foreign = File(picture(), "a.png").reference
    for scan in ({"pages": [foreign], "signature": ""}, {"pages": [], "signature": foreign}):
        with pytest.raises(InputError, match=r"This run holds no file 'a\.png'"):
            call("take", scan=scan)


def test_what_a_reference_claims_is_not_believed():
    claims = {"name": "../../\x1bevil.png", "type": "image/png", "size": 1}
    lie = File(b"<script>", "a.txt").reference | claims
    file = File.of(lie)
    assert (file.name, file.media_type, file.size) == ("_evil.png", "application/octet-stream", 8)
    with pytest.raises(StepError, match="is not a picture"):
        call("take", scan={"pages": [lie], "signature": ""})


def test_a_file_is_stored_at_once_and_its_copy_lasts_for_the_step(tmp_path):
    (source := tmp_path / "report.csv").write_bytes(b"a,b")
    with holding(RunHolder("run")):
        file = File(source)
        source.unlink()
        _, path = call("run", command={"parts": [""] * 3, "values": [str(file)] * 2, "files": [1]})
        copy = file.path
        assert path == str(copy) and copy.name == "report.csv"
        copy.write_bytes(b"changed")
    assert not copy.exists() and file.read_bytes() == b"a,b" and file.media_type == "text/csv"


def test_a_file_of_one_run_can_be_returned_in_another():
    logo = Image(picture())
    with holding(RunHolder("later")):
        assert File.of(logo.reference).read_bytes() == picture() and logo.name == "file.png"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_text_is_read_however_it_was_saved(encoding):
    assert File("Tea, 茶\r\n".encode(encoding)).text() == "Tea, 茶\r\n"


def test_a_binary_file_has_no_text():
    with pytest.raises(InputError, match=r"a\.png: this is a binary file"):
        File(picture(), "a.png").text()


def test_a_model_is_offered_text_where_a_file_may_stand():
    fields = for_model(agent.handlers["take"].action.inputs)["$defs"]["Scan"]["properties"]
    assert (fields["signature"], fields["note"]) == ({"type": "string"}, {"type": "string", "default": ""})
    assert fields["pages"]["items"]["type"] == "string"


def test_references_are_found_in_any_text_around_them():
    chance = random.Random(1)
    pieces = ["{", "}", '"', "\\", "$file", '"$file": ', "名", " ", "\n", ",", '"name":"']
    reference = File(b"x").reference
    for _ in range(500):
        before, name, after = ("".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(3))
        named = reference | {"name": name}
        text = before + json.dumps(named, ensure_ascii=chance.random() < 0.5) + after
        assert references_in([text]) == [named] and hashes_in(json.dumps(text)) == [named["$file"]]
        assert replace_written(text, lambda _: "!") == f"{before}!{after}"


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (float("nan"), "nan"),
        ({1: "a", "1": "b"}, "two keys"),
        (io.BytesIO(b"a\nb"), "BytesIO"),
        (SecretStr("word"), "get_secret_value"),
    ],
)
def test_what_json_would_falsify_is_refused(part, words):
    with pytest.raises(ValueError, match=words):
        has_content([{"part": part}, b"", {1: 0.5, "b": None}])
