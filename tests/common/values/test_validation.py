import pytest

from switchboard.common.values.validation import validator_for


def test_a_reference_outside_the_schema_is_refused_though_it_could_be_read(tmp_path):
    (file := tmp_path / "number.json").write_text('{"type": "number"}')
    with pytest.raises(ValueError, match=r"number\.json"):
        validator_for({"$ref": file.as_uri()})


def test_a_reference_inside_it_is_followed():
    validator = validator_for({"$ref": "#/$defs/n", "$defs": {"n": {"type": "number"}}})
    assert validator.is_valid(1) and not validator.is_valid("1")
