"""Where in its author's code an action failed."""

import traceback

from switchboard.common.secrets.markers import redact
from switchboard.common.text import clip, well_formed

_CALLERS = {"switchboard", "asyncio", "concurrent", "contextlib", "threading", "runpy", "importlib"}
_FRAMES = 30
_PART_CHARS = 1000
_CHARS = 16_000


def authors_traceback(failure: BaseException) -> str:
    """From the author's first frame on, with secrets hidden. Empty if it never reached their code."""
    first = failure.__traceback__
    while first and str(first.tb_frame.f_globals.get("__name__")).partition(".")[0] in _CALLERS:
        first = first.tb_next
    if first is None:
        return ""
    parts = traceback.format_exception(type(failure), failure, first, limit=-_FRAMES)
    # Hidden before it is cut, since half of a secret is not recognised.
    shown = (clip(redact(part).rstrip("\n"), _PART_CHARS) for part in parts)
    return well_formed("\n".join(shown)[-_CHARS:])
