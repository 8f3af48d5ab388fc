"""Which run last made each declared output, or began to."""

import os
from collections.abc import Callable

from pydantic_core import to_json

from switchboard.common.values.digests import digest_of_bytes
from switchboard.router.journal.writer import Journal


class Makers:
    """Outputs go by their absolute paths, which are stored as digests."""

    def __init__(self, journal: Journal, salt: Callable[[], str]) -> None:
        self._journal = journal
        self._salt = salt

    def note(self, run: str, made: dict[str, str]) -> None:
        """`made` has a digest of each output, or "" for one that is being made."""
        for path, digest in made.items():
            self._journal.write(
                "INSERT OR REPLACE INTO makers VALUES (?, ?, ?)", self._place(path), run, digest
            )

    def replaced(self, run: str, made: dict[str, str]) -> dict[str, str]:
        """Those of a run's outputs that another has since made otherwise, or begun to, with its id."""
        paths = {self._place(path): path for path in made}
        sql = "SELECT place, run, made FROM json_each(?) AS places CROSS JOIN makers ON place = places.value"
        rows = self._journal.query(sql, to_json(list(paths)).decode())
        return {paths[place]: by for place, by, digest in rows if by != run and digest != made[paths[place]]}

    def _place(self, path: str) -> str:
        return digest_of_bytes(os.fsencode(path), self._salt())
