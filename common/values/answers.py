"""A run's answer, for reading."""

import json
from typing import Any

from switchboard.common.values.references import Reference, is_reference


def is_printed(answer: Any) -> bool:
    """Whether an answer is a command's result."""
    return isinstance(answer, dict) and {"stdout", "exit_code"} <= answer.keys()


def answer_text(answer: Any) -> str:
    """That of a command is what it printed."""
    if is_printed(answer):
        answer = answer["stdout"]
    if is_reference(answer):
        return _label(answer)
    if answer is None or isinstance(answer, str):
        return answer or ""
    return json.dumps(answer, indent=2, ensure_ascii=False)


def _label(file: Reference) -> str:
    return f"{file['name']} ({file['type']}, {file['size']:,} bytes)"
