"""Keeps on disk what llama.cpp has computed from the planner's fixed messages.

A small model on a CPU takes a minute to read them, and a moment to load them. llama.cpp compares the loaded
tokens with each prompt, so a stale file costs time and never changes a reply.
"""

import hashlib
import json
import os
from pathlib import Path

import httpx2

from switchboard.common.llm import Message

KEPT = 3  # files, each of some hundred megabytes
_SUFFIX = ".opening"


class Openings:
    def __init__(self, llama: httpx2.AsyncClient, folder: Path, model: str) -> None:
        """`folder` is the server's `slot_save_path`, and `model` tells its weights from any others."""
        self._llama = llama
        self._folder = folder
        self._model = model

    async def load(self, messages: list[Message]) -> None:
        """Readies the server for these messages, of which all but the last are the same for every request."""
        opening = messages[:-1]
        # A second try has further messages after the same opening.
        for length in range(len(opening), 0, -1):
            file = self._file(opening[:length])
            if file.exists() and await self._slot("restore", file):
                return file.touch()
        if opening:
            await self._save(opening)

    async def _save(self, opening: list[Message]) -> None:
        body = {"messages": [*opening, {"role": "user", "content": ""}], "max_tokens": 1}
        if not (await self._llama.post("/v1/chat/completions", json=body)).is_success:
            return
        file = self._file(opening)
        partial = file.with_suffix(f".{os.getpid()}")  # another dataflow may be at it
        try:
            if await self._slot("save", partial):
                partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
        for old in sorted(self._folder.iterdir(), key=lambda each: each.stat().st_mtime_ns)[:-KEPT]:
            old.unlink(missing_ok=True)

    async def _slot(self, action: str, file: Path) -> bool:
        response = await self._llama.post("/slots/0", params={"action": action}, json={"filename": file.name})
        return response.is_success

    def _file(self, opening: list[Message]) -> Path:
        digest = hashlib.sha256(json.dumps([self._model, opening]).encode()).hexdigest()
        return self._folder / f"{digest[:32]}{_SUFFIX}"
