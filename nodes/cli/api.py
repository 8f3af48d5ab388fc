"""The HTTP client. It is built on the standard library, whose import costs a tenth of httpx's."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from common.errors import InputError, SwitchboardError
from common.paths import STATE

_PATIENCE_SECONDS = 90
_READ_SECONDS = 120


class Unreachable(SwitchboardError):
    """The client node or the router did not answer."""


def route(*parts: object, **query: object) -> str:
    path = "/".join(quote(str(part), safe="") for part in ("api", *parts))
    return f"/{path}?{urlencode(query)}" if query else f"/{path}"


class Api:
    """Calls outlast a restart of any node, for as long as `alive` says that the dataflow runs."""

    def __init__(self, project: Path, alive: Callable[[], bool]) -> None:
        self.project = project
        self.alive = alive

    def endpoint(self) -> dict[str, str]:
        return dict(json.loads((self.project / STATE / "endpoint.json").read_bytes()))

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, /, **body: Any) -> Any:
        return self.call("POST", path, {name: value for name, value in body.items() if value is not None})

    def call(self, method: str, path: str, body: Any = None) -> Any:
        key, since = os.urandom(16).hex(), time.monotonic()
        while True:
            try:
                return self.once(method, path, body, {"Idempotency-Key": key})
            except Unreachable as error:
                self._pause(since, error)

    def once(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
        try:
            with closing(self._open(method, path, body, headers or {})) as response:
                return json.loads(response.read() or "null")
        except (OSError, HTTPException) as error:
            raise Unreachable(str(error)) from None

    def download(self, path: str) -> HTTPResponse:
        return self._open("GET", path, None, {})

    def events(self, run: str, after: int) -> Iterator[dict[str, Any]]:
        """A run's events after `seq`, each once, until the server ends the stream."""
        since = time.monotonic()
        while True:
            try:
                headers = {"Last-Event-ID": str(after)}
                with closing(self._open("GET", route("runs", run, "events"), None, headers)) as response:
                    for line in response:
                        since = time.monotonic()
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            event = json.loads(line[5:])
                            after = event["seq"]
                            yield event
                    return
            except (OSError, HTTPException, Unreachable) as error:
                self._pause(since, error)

    def _open(self, method: str, path: str, body: Any, headers: dict[str, str]) -> HTTPResponse:
        endpoint = self.endpoint()
        connection = HTTPConnection(
            endpoint["url"].removeprefix("http://").rstrip("/"), timeout=_READ_SECONDS
        )
        headers = headers | {
            "Authorization": f"Bearer {endpoint['token']}",
            "Content-Type": "application/json",
            "Connection": "close",
        }
        with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before the body is sent
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        if connection.sock is None:
            raise Unreachable("the connection was reset")
        response = connection.getresponse()
        if response.status < 300:
            return response
        with closing(response):
            message = response.read().decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            message = str(json.loads(message)["detail"])
        if response.status in (401, 503):  # 401: the file is an earlier dataflow's, and about to be replaced
            raise Unreachable(message)
        if response.status >= 500:
            raise SwitchboardError(message)
        raise InputError(message, status=response.status)

    def _pause(self, since: float, error: Exception) -> None:
        if not self.alive():
            raise Unreachable("The dataflow has stopped. `switchboard up` resumes its unfinished runs.")
        if time.monotonic() - since > _PATIENCE_SECONDS:
            raise Unreachable(f"The dataflow does not answer ({error}). See {STATE}/dora.log.")
        time.sleep(0.1)
