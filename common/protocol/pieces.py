"""Content between the router and an agent: an Arrow Binary array of a Piece and its bytes.

The agent asks, and the router answers under the same `id`. Any piece may be sent again.
"""

from typing import Literal

from pydantic import Field

from switchboard.common.files.kinds import SHA256
from switchboard.common.limits import MIB
from switchboard.common.protocol.messages import Row

PIECE_BYTES = MIB // 4  # dora keeps several buffers of this size for each side


class Piece(Row):
    id: str
    op: Literal["get", "put"]
    run: str
    sha256: str = Field(pattern=f"^{SHA256}$")
    offset: int = Field(0, ge=0)  # of the bytes; in the answer to a `put`, of those that are wanted next
    size: int = Field(0, ge=0)  # of the whole content
    done: bool = False  # in the answer to a `put`: the run holds it
    error: str | None = None

    def rows(self, data: bytes = b"") -> list[bytes]:
        return [self.row().encode(), data]
