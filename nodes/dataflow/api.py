"""The HTTP client. It is built on the standard library, whose import costs a tenth of httpx's."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.locks import PAUSE, is_held
from switchboard.common.paths import STATE
from switchboard.nodes.dataflow.terminal import tell
from switchboard.nodes.dataflow.waits import PATIENCE_SECONDS, Wait

_SILENCE_SECONDS = 2
_RETRY_SECONDS = 0.1


class Unreachable(SwitchboardError):
    """The client node or the router did not answer."""


class _Socket(socket.socket):
    """Calls `on_silence` each time that a read times out, and reads on."""

    on_silence: Callable[[], None]

    def recv_into(self, *args: Any, **options: Any) -> int:
        while True:
            try:
                return super().recv_into(*args, **options)
            except TimeoutError:
                self.on_silence()


def route(*parts: object, **query: object) -> str:
    path = "/".join(quote(str(part), safe="") for part in ("api", *parts))
    return f"/{path}?{urlencode(query)}" if query else f"/{path}"


def check_journal(status: dict[str, Any]) -> None:
    """A full disk leaves the dataflow ready, since its runs go on afterwards. A lost journal does not."""
    if status["error"] and not status["ready"]:
        raise SwitchboardError(status["error"])


class Api:
    """Calls outlast a restart of any node, for as long as the dataflow runs."""

    def __init__(self, project: Path, patience: float = PATIENCE_SECONDS) -> None:
        self.project = project
        self.patience = patience
        self.file = project / STATE / "endpoint.json"
        self.obstacle = ""  # the last that the user was told of

    def endpoint(self) -> dict[str, str]:
        return dict(json.loads(self.file.read_bytes()))

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, /, **body: Any) -> Any:
        return self.call("POST", path, {name: value for name, value in body.items() if value is not None})

    def call(self, method: str, path: str, body: Any = None) -> Any:
        headers, wait = {"Idempotency-Key": os.urandom(16).hex()}, Wait(self.project, self.patience)
        on_silence = wait.look if path == route("status") else self._explain
        while True:
            try:
                return self._once(method, path, body, headers, on_silence)
            except Unreachable as error:
                wait.look(str(error))
                time.sleep(_RETRY_SECONDS)

    def status(self, wait: Wait) -> dict[str, Any]:
        """One try."""
        if not is_held(self.project / STATE / "router.lock"):
            raise Unreachable("The router is not running.")
        return dict(self._once("GET", route("status"), None, {}, wait.look))

    def download(self, path: str) -> HTTPResponse:
        return self._open("GET", path, None, {})

    def events(self, run: str, after: int) -> Iterator[dict[str, Any]]:
        """A run's events after `seq`, each once, until the server ends the stream."""
        path, wait = route("runs", run, "events"), None
        while True:
            try:
                headers = {"Last-Event-ID": str(after)}
                with closing(self._open("GET", path, None, headers)) as response:
                    for line in response:
                        wait = None
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            event = json.loads(line[5:])
                            after = event["seq"]
                            yield event
                    return
            except (OSError, HTTPException, Unreachable):
                wait = wait or Wait(self.project, self.patience)
                wait.look("The client does not answer.")
                time.sleep(_RETRY_SECONDS)

    def _once(
        self, method: str, path: str, body: Any, headers: dict[str, str], on_silence: Callable[[], None]
    ) -> Any:
        try:
            with closing(self._open(method, path, body, headers, on_silence)) as response:
                return json.loads(response.read() or "null")
        except (OSError, HTTPException) as error:
            raise Unreachable(f"The client does not answer: {error}.") from None

    def _explain(self) -> None:
        """Says why nothing is heard, unless it is only that a step takes its time."""
        status = self.get(route("status"))
        check_journal(status)
        obstacle = status["error"] or ""
        if not obstacle and status["paused"] and any(agent["queued"] for agent in status["agents"]):
            by_command = is_held(self.project / STATE / PAUSE)
            end = "`switchboard add` or `remove` has ended" if by_command else "`POST /api/resume`"
            obstacle = f"The dataflow is paused, and holds new steps until {end}."
        if obstacle and obstacle != self.obstacle:
            tell(obstacle)
        self.obstacle = obstacle

    def _open(
        self,
        method: str,
        path: str,
        body: Any,
        headers: dict[str, str],
        on_silence: Callable[[], None] | None = None,
    ) -> HTTPResponse:
        # Unlocked, the file is an earlier client's or a copy of another project's, and its port is anyone's.
        if not is_held(self.file):
            raise Unreachable("The client is not running.")
        endpoint = self.endpoint()
        connection = HTTPConnection(
            endpoint["url"].removeprefix("http://").rstrip("/"), timeout=PATIENCE_SECONDS
        )
        headers = headers | {
            "Authorization": f"Bearer {endpoint['token']}",
            "Content-Type": "application/json",
            "Connection": "close",
        }
        with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before the body is sent
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        if connection.sock is None:
            raise Unreachable("The client has reset the connection.")
        connection.sock = _Socket(fileno=connection.sock.detach())
        connection.sock.on_silence = on_silence or self._explain
        connection.sock.settimeout(_SILENCE_SECONDS)
        response = connection.getresponse()
        if response.status < 300:
            return response
        with closing(response):
            message = response.read().decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            message = str(json.loads(message)["detail"])
        if response.status == 503:
            raise Unreachable(message)
        if response.status >= 500:
            raise SwitchboardError(message)
        raise InputError(message, status=response.status)
