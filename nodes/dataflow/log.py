"""dora.log, the only place where dora says how its nodes start and end."""

import os
import re
from pathlib import Path

LOG = "dora.log"
NOTICE = "switchboard: "  # before what the runner is waiting for
REFUSAL = "switchboard gives up: "  # before the runner's reason


class Tail:
    """Reads the lines that are added from now on, also to a log that was replaced or rotated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            facts = path.stat()
            self.inode, self.offset = facts.st_ino, facts.st_size
        except FileNotFoundError:
            self.inode = self.offset = 0

    def read(self) -> str:
        try:
            with self.path.open("rb") as file:
                facts = os.fstat(file.fileno())
                if facts.st_ino != self.inode or facts.st_size < self.offset:
                    self.inode, self.offset = facts.st_ino, 0
                file.seek(self.offset)
                data = file.read()
        except FileNotFoundError:
            return ""
        end = data.rfind(b"\n") + 1
        self.offset += end
        return data[:end].decode(errors="replace")


def notices(text: str) -> list[str]:
    return re.findall(rf"^{NOTICE}(.*)", text, re.MULTILINE)


def last_words(text: str, node: str) -> str:
    said: list[str] = re.findall(rf"STDOUT {re.escape(node)}: (.*\w.*)", text)
    return said[-1].strip() if said else ""
