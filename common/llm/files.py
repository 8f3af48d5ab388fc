"""What a model can be told of the files in a value."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.values.files import File
from switchboard.common.values.references import is_picture, is_reference, references_in


async def texts_of(value: Any) -> dict[str, str]:
    """By name, the text of each file but the pictures, or else why it has none."""
    references = [each for each in references_in(value) if not is_picture(each)]
    files = []
    for reference in references:
        with suppress(InputError):  # any text can look like a reference
            files.append(File.of(reference))
    texts: dict[str, str] = {}
    for file in files:
        name = f"{file.name} ({len(texts) + 1})" if file.name in texts else file.name
        try:
            texts[name] = await asyncio.to_thread(file.text) or "(It is empty.)"
        except InputError as error:
            texts[name] = f"[Its content cannot be shown to you. {error} If that matters, say so.]"
    return texts


def are_pictures(values: Iterable[Any]) -> bool:
    """Whether there are some, and nothing else to work from."""
    verdicts = [_is_pictures(value) for value in values]
    return bool(verdicts) and all(verdicts)


def _is_pictures(value: Any) -> bool:
    if isinstance(value, list):
        return are_pictures(value)
    return is_reference(value) and is_picture(value)
