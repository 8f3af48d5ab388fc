"""One attempt's use of the dataflow: its runs, a person who always says yes, and what it all cost."""

import os
import sys
from pathlib import Path
from typing import Any

import httpx

from benchmarks.tasks.task import Answer
from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.views import RunView
from switchboard.common.text import as_text

_WAIT = {"wait": 30}
_DECLINED = ("The model gave up", "No agent can serve this request")
_NOTHING_TO_ADD = "I have nothing to add to my request."


class Session:
    def __init__(self, http: httpx.AsyncClient, workspace: Path, site: str) -> None:
        self.http = http
        self.workspace = workspace
        self.usage = Usage()
        self.approvals = 0
        self._environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "HOME": str(workspace.parent),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",  # Python would miss an edit of the same size in the same second
            # The site forwards nothing, so programs that heed a proxy stay on this machine.
            "http_proxy": site,
            "https_proxy": site,
            "no_proxy": "127.0.0.1",
        }

    async def run(self, body: dict[str, Any]) -> RunView:
        """Starts a run and sees it to its end. Raises InputError if it is refused."""
        place = {"workspace": str(self.workspace), "environment": self._environment}
        run = await self._send("POST", "", body | place)
        while run["status"] in ("running", "waiting"):
            waiting = next((step for step in run["steps"] if step["wait"]), None)
            if waiting is None:
                run = await self._send("GET", f"/{run['id']}")
                continue
            step = f"/{run['id']}/steps/{waiting['id']}"
            if waiting["wait"]["kind"] == "question":
                run = await self._send("POST", f"{step}/reply", {"text": _NOTHING_TO_ADD})
            else:
                run = await self._send("POST", f"{step}/approve", {})
                self.approvals += 1
        self.usage.add(Usage(**run["usage"]))
        return run

    async def _send(self, method: str, path: str, body: dict[str, Any] | None = None) -> RunView:
        response = await self.http.request(method, f"/api/runs{path}", params=_WAIT, json=body)
        if response.is_client_error:
            raise InputError(response.text)
        return response.raise_for_status().json()


class Switchboard:
    """Each request follows up the one before, as in `switchboard chat`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: str | None = None

    async def ask(self, request: str) -> Answer:
        run = await self._session.run({"query": request, "continue": self._last})
        self._last = run["id"]
        if run["status"] == "succeeded":
            return Answer("succeeded", as_text(run["answer"]))
        error = run["error"] or ""
        # A failed run keeps the model's answer if it gave one. `decline` shows only in the error.
        gave_up = run["answer"] is not None or error.startswith(_DECLINED)
        return Answer("gave up" if gave_up else "failed", f"{error} {as_text(run['answer'])}")
