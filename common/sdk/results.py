"""What an action may return."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic_core import from_json

from switchboard.common import limits
from switchboard.common.errors import StepError


@contextmanager
def becoming_json() -> Iterator[None]:
    try:
        yield
    except ValueError as failure:
        raise StepError(f"The result cannot be sent as JSON: {failure}", retryable=False) from None


def sendable(write: Callable[[], str]) -> str:
    """The row that holds a result. Raises StepError if the router could not take it."""
    with becoming_json():
        row = write()
        from_json(row)  # some values can be written and not read, such as an integer of 5,000 digits
    if size := limits.oversize(row):
        problem = f"The result has {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}."
        raise StepError(f"{problem} Pass a file instead.", retryable=False)
    return row
