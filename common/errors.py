"""Errors whose message is written for the user: the cause, and the fix where there is one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

Place = tuple[str | int, ...]


class SwitchboardError(Exception):
    """The root of every error that Switchboard raises on purpose."""


class InputError(SwitchboardError):
    """A mistake in what the user gave. `place` is the path to it, and `status` its HTTP status.

    `param` names a parameter that the caller must set. Each interface has its own way to do that.
    """

    def __init__(
        self,
        message: str,
        place: Place = (),
        status: int = 422,
        line: int | None = None,
        param: str | None = None,
    ) -> None:
        super().__init__(message)
        self.place = place
        self.status = status
        self.line = line
        self.param = param


class StepError(SwitchboardError):
    """Fails a step. `result` is the partial result; `retryable=False` says that a retry cannot help."""

    def __init__(self, message: str, result: Any = None, retryable: bool = True) -> None:
        super().__init__(message)
        self.result = result
        self.retryable = retryable


class NoSandboxError(StepError):
    """No sandbox could be had for a program, which has not run."""


class ModelError(StepError):
    """The model could not be reached, or gave nothing usable."""


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Puts a path as it was given, or a field's name, before the cause of any failure inside."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{subject}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{subject}: {error}", status=error.status) from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the closest name, or else the names there are."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    return f"Known: {', '.join(list(names.values())[:30]) or 'none'}."


def dotted(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")


def invalid(error: "ValidationError", fields: Iterable[str] = (), place: Place = ()) -> InputError:
    """Pydantic's first complaint in plain words. `fields` are the names to suggest for an unknown one."""
    problems = error.errors(include_url=False)
    # A misspelt field also shows as a missing one, and the misspelling is the cause.
    first = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
    place = (*place, *first["loc"])
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        hint = did_you_mean(str(place[-1]), fields) if fields else ""
        message = f"unknown field '{place[-1]}'. {hint}".strip()
    return InputError(f"{dotted(place)}: {message}" if place else message, place)


def describe(error: BaseException) -> str:
    """One line for any exception."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, SwitchboardError) else f"{type(error).__name__}: {error}"
