"""The HTTP client. It is built on the standard library, whose import costs a tenth of httpx's."""

import json
import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from copy import copy
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.locks import PAUSE, is_held
from switchboard.common.paths import STATE
from switchboard.nodes.dataflow.interruption import current
from switchboard.nodes.dataflow.terminal import tell
from switchboard.nodes.dataflow.waits import PATIENCE_SECONDS, Unavailable, Wait

_SILENCE_SECONDS = 2
_RETRY_SECONDS = 0.1
_SILENT = "It does not answer."


class Unreachable(SwitchboardError):
    """The client node or the router did not answer."""


class _Socket(socket.socket):
    """Calls `on_silence` each time that a read times out, and reads on."""

    on_silence: Callable[[], None]
    only_reads: bool

    def recv_into(self, *args: Any, **options: Any) -> int:
        while True:
            if self.only_reads and (interruption := current.get()):
                interruption.watch(self)
            try:
                return super().recv_into(*args, **options)
            except TimeoutError:
                self.on_silence()


def route(*parts: object, **query: object) -> str:
    path = "/".join(quote(str(part), safe="") for part in ("api", *parts))
    return f"/{path}?{urlencode(query)}" if query else f"/{path}"


def new_key() -> str:
    return os.urandom(16).hex()


def check_journal(status: dict[str, Any]) -> None:
    """A full disk leaves the dataflow ready, since its runs go on afterwards. A lost journal does not."""
    if status["error"] and not status["ready"]:
        raise SwitchboardError(status["error"])


Look = Callable[[str], None]  # takes why there is no answer, and raises if there is no hope of one


class Api(ABC):
    """Calls outlast a restart of any node. Each has its own connection, so threads can share this."""

    patience: float
    _asked = 0.0  # when the status last was, for a silence
    _obstacle = ""  # the last that the user was told of

    @abstractmethod
    def _address(self) -> tuple[str, str]:
        """The URL and the token, as they are now."""

    @abstractmethod
    def _wait(self) -> Look:
        """Begins one wait for a dataflow that does not answer."""

    def with_patience(self, seconds: float) -> Self:
        twin = copy(self)
        twin.patience = seconds
        return twin

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, key: str = "", /, **body: Any) -> Any:
        given = {name: value for name, value in body.items() if value is not None}
        return self.call("POST", path, given, key)

    def call(self, method: str, path: str, body: Any = None, key: str = "") -> Any:
        return json.loads(self.fetch(method, path, body, key) or "null")

    def fetch(self, method: str, path: str, body: Any = None, key: str = "") -> bytes:
        """However often a command is sent, its key has it acted on once. A body is bytes, or goes as JSON."""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers, look = {"Idempotency-Key": key or new_key()}, None
        on_silence = partial(self._wait(), _SILENT) if path == route("status") else self._explain
        while True:
            try:
                return self._once(method, path, data, headers, on_silence)
            except Unreachable as error:
                look = look or self._wait()
                _pause(look, str(error))

    def download(self, path: str) -> HTTPResponse:
        return self._open("GET", path, None, {}, self._explain)

    def events(self, run: str, after: int) -> Iterator[dict[str, Any]]:
        """A run's events after `seq`, each once, until the server ends the stream."""
        path, look = route("runs", run, "events"), None
        while True:
            try:
                headers = {"Last-Event-ID": str(after)}
                with closing(self._open("GET", path, None, headers, self._explain)) as response:
                    look = None
                    for line in response:
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            event = json.loads(line[5:])
                            after = event["seq"]
                            yield event
                    return
            except (OSError, HTTPException, Unreachable):
                look = look or self._wait()
                _pause(look, "The client does not answer.")

    def _explain(self) -> None:
        """Called while nothing is heard. That is fine for as long as the dataflow says how it is."""
        if time.monotonic() - self._asked > _SILENCE_SECONDS / 2:  # one question serves all waiting threads
            self._asked = time.monotonic()
            check_journal(status := self.get(route("status")))
            self._note_status(status)

    def _note_status(self, status: dict[str, Any]) -> None:
        """Says why nothing is heard, unless it is only that a step takes its time."""
        obstacle = status["error"] or ""
        if not obstacle and status["paused"] and any(agent["queued"] for agent in status["agents"]):
            obstacle = f"The dataflow is paused, and holds new steps until {self._end_of_pause()}."
        if obstacle and obstacle != self._obstacle:
            tell(obstacle)
        self._obstacle = obstacle

    def _end_of_pause(self) -> str:
        return "`POST /api/resume`"

    def _once(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        on_silence: Callable[[], None],
    ) -> bytes:
        try:
            with closing(self._open(method, path, body, headers, on_silence)) as response:
                return response.read()
        except (OSError, HTTPException) as error:
            raise Unreachable(f"The client does not answer: {error}.") from None

    def _open(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        on_silence: Callable[[], None],
    ) -> HTTPResponse:
        url, token = self._address()
        headers = headers | {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Connection": "close",
        }
        connection = HTTPConnection(url.removeprefix("http://").rstrip("/"), timeout=PATIENCE_SECONDS)
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            # A refusal can come before the body is sent.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, body, headers)
            if connection.sock is None:
                raise Unreachable("The client has reset the connection.")
            connection.sock = _Socket(fileno=connection.sock.detach())
            connection.sock.on_silence = on_silence
            connection.sock.settimeout(_SILENCE_SECONDS)
            connection.sock.only_reads = method == "GET"
            response = connection.getresponse()
            on_failure.pop_all()
        if response.status >= 300:
            raise _refusal(response)
        return response


class ProjectApi(Api):
    """The dataflow of a project on this machine, at whichever port it has."""

    def __init__(
        self, project: Path, patience: float = PATIENCE_SECONDS, outlasts_stop: bool = False
    ) -> None:
        self.project = project
        self.patience = patience
        self.outlasts_stop = outlasts_stop
        self.file = project / STATE / "endpoint.json"

    def endpoint(self) -> dict[str, str]:
        return dict(json.loads(self.file.read_bytes()))

    def status(self, wait: Wait) -> dict[str, Any]:
        """One try."""
        if not is_held(self.project / STATE / "router.lock"):
            raise Unreachable("The router is not running.")
        return dict(json.loads(self._once("GET", route("status"), None, {}, partial(wait.look, _SILENT))))

    def _address(self) -> tuple[str, str]:
        # Unlocked, the file is an earlier client's or a copy of another project's, and its port is anyone's.
        if not is_held(self.file):
            raise Unreachable("The client is not running.")
        endpoint = self.endpoint()
        return endpoint["url"], endpoint["token"]

    def _wait(self) -> Look:
        return Wait(self.project, self.patience, self.outlasts_stop).look

    def _end_of_pause(self) -> str:
        by_command = is_held(self.project / STATE / PAUSE)
        return "`switchboard add` or `remove` has ended" if by_command else super()._end_of_pause()


class AddressApi(Api):
    """A dataflow of which only the address is known, such as the near end of a tunnel."""

    def __init__(self, url: str, token: str, patience: float) -> None:
        self.url = url
        self.token = token
        self.patience = patience

    def _address(self) -> tuple[str, str]:
        return self.url, self.token

    def _wait(self) -> Look:
        deadline = time.monotonic() + self.patience

        def look(cause: str) -> None:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Gave up on {self.url} after {self.patience:g} s. {cause} `switchboard up` starts it."
                )

        return look


def _pause(look: Look, cause: str) -> None:
    if interruption := current.get():
        interruption.check()
    look(cause)
    time.sleep(_RETRY_SECONDS)


def _refusal(response: HTTPResponse) -> SwitchboardError:
    with closing(response):
        message, line, param = response.read().decode(errors="replace"), None, None
    with suppress(ValueError, KeyError, TypeError):
        problem = json.loads(message)
        message, line, param = str(problem["detail"]), problem["line"], problem.get("param")
    if response.status == 503:
        return Unreachable(message)
    if response.status >= 500:
        return SwitchboardError(message)
    return InputError(message, status=response.status, line=line, param=param)
