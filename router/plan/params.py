"""A run's parameters: the file's defaults, the caller's values, and those that a retry carries on."""

from contextlib import suppress
from typing import Any

from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol.plan import RunSpec
from switchboard.common.text import as_text, one_line
from switchboard.common.values import scalars


def chosen(defaults: dict[str, Any], given: dict[str, Any], earlier: RunSpec | None) -> dict[str, Any]:
    """The values that take the place of defaults. `earlier` is the run that is being retried."""
    values = {}
    for name, value in given.items():
        if name not in defaults:
            raise InputError(f"unknown parameter '{name}'. {did_you_mean(name, defaults)}", ("params",))
        values[name] = _read(value, defaults[name]) if isinstance(value, str) else value
    for name, default in defaults.items():
        if name not in given and earlier and _carries_on(earlier, name, default):
            values[name] = earlier.params[name]
        is_payload = name == EVENT and name in values  # which may be any JSON
        if scalars.is_null(values.get(name, default)) and not is_payload:
            raise InputError(f"the parameter '{name}' needs a value.", ("params", name), param=name)
    return values


def check_passed(defaults: dict[str, Any], given: dict[str, Any], file: str) -> None:
    """For a step's `params`, whose references are not filled yet."""
    for name in given:
        if name not in defaults:
            hint = did_you_mean(name, defaults)
            raise InputError(f"{file} has no parameter '{name}'. {hint}", ("params", name))
    for name, default in defaults.items():
        if scalars.is_null(given.get(name, default)):
            place = ("params", name) if given else ("pipeline",)
            raise InputError(f"{file} needs the parameter '{name}'. Give it a value under `params`.", place)


def passed(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The values of a step's `params`, read as a caller's are."""
    return {
        name: _read(value, defaults[name]) if isinstance(value, str) else value
        for name, value in given.items()
    }


def _read(text: str, default: Any) -> Any:
    """Text from a command line is read as the file's own values are, unless the default is text."""
    if scalars.is_null(default) or type(default) is str:
        return text
    if isinstance(word := scalars.read(text), scalars.Word):
        return word if word.meaning is not None or word == "null" else text
    with suppress(ValueError):
        return scalars.read_json(text)
    if isinstance(default, dict | list) and text.lstrip().startswith(("[", "{")):
        from switchboard.common.config.yaml import parse_yaml

        with suppress(InputError):  # a glob may start like that too
            if type(value := parse_yaml(text, "", spelled=True).data) is type(default):
                return value
    return text


def _carries_on(earlier: RunSpec, name: str, default: Any) -> bool:
    """A retry keeps what the caller gave, and takes any other value from the edited file."""
    if name not in earlier.params:
        return False
    if earlier.declared is None or scalars.is_null(default):
        return True
    if name not in earlier.declared.params:
        return False
    value = earlier.params[name]
    known = [as_text(value), as_text(earlier.declared.params[name])]
    if as_text(scalars.meant(default)) not in known and as_text(default) not in known:
        raise InputError(
            f"the run was given {name}={one_line(value)}, and the file now says {one_line(default)}. "
            "Set the parameter to the value to use.",
            ("params", name),
            param=name,
        )
    return True
