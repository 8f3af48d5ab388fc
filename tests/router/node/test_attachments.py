from switchboard import File, Image
from switchboard.common.protocol.plan import RunSpec
from switchboard.common.values.references import references_in
from switchboard.router.planner.digest import lines_of
from switchboard.router.run.exposure import Exposure
from tests.pictures import picture

NOTES = File(b"private", "notes.txt").reference


def is_private(**spec):
    exposure = Exposure()
    exposure.begin(RunSpec(**spec))
    return exposure.has_private


def test_a_run_with_a_callers_file_has_read_private_text():
    assert is_private(attachments=[NOTES]) and is_private(earlier_attachments=[NOTES])
    assert is_private(params={"files": [NOTES]}) and not is_private(params={"name": "notes.txt"})


def test_a_result_in_plain_lines_still_names_its_picture():
    reference = Image(picture()).reference
    assert references_in(lines_of({"files": [reference]})) == [reference]
