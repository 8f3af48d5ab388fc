"""A `Client`'s hold on its dataflow."""

import os
import threading
import weakref
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Protocol
from urllib.parse import parse_qs, urlsplit

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.nodes.caller import files
from switchboard.nodes.caller.bodies import surroundings
from switchboard.nodes.dataflow.api import AddressApi, Api, ProjectApi, route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.project import nearest_project

Folder = str | os.PathLike[str]


class Connection(Protocol):
    def open(self) -> Api:
        """Called before each use."""

    def close(self) -> None: ...

    def surroundings(self, workspace: str | None) -> dict[str, Any]:
        """What a new run takes over from its caller."""

    def files_of(self, run: str) -> files.Source: ...


def connection_to(project: Folder | None, url: str | None, token: str | None, patience: float) -> Connection:
    if url is None and token is None:
        return _ToProject(project, patience)
    if url is None or project is not None:
        raise InputError("Give either a project's folder, or `url` and `token`.")
    return _ToAddress(url, token, patience)


class _ToProject:
    """Keeps a temporary dataflow alive. Its lease ends with the process, however that ends."""

    def __init__(self, project: Folder | None, patience: float) -> None:
        if project is not None and not os.path.isdir(project):
            raise InputError(f"The project {os.fspath(project)} is not a folder.")
        self._workspace = os.path.abspath(project or ".")
        self._launcher = Launcher((nearest_project() if project is None else Path(project)).resolve())
        self._api = ProjectApi(self._launcher.project, patience, outlasts_stop=True)
        self._lock = threading.Lock()
        self._lease: BinaryIO | None = None
        self._is_temporary = False
        self._is_closed = False

    def open(self) -> Api:
        """A dataflow that somebody started with `up` is theirs to start again."""
        with self._lock:
            if self._is_closed:
                raise SwitchboardError("This client is closed. Make a new one.")
            if self._is_temporary and not self._launcher.running():
                self._leave()
            if self._lease is None:
                self._lease = self._launcher.attach()
                weakref.finalize(self, self._lease.close)
                self._is_temporary = self._launcher.is_temporary()
        return self._api

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._api.outlasts_stop = False  # for the calls that other threads still wait in
            self._leave()

    def surroundings(self, workspace: str | None) -> dict[str, Any]:
        return surroundings(self._workspace if workspace is None else workspace)

    def files_of(self, run: str) -> files.Source:
        return partial(files.stored, self._launcher.project, run)

    def _leave(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            self._launcher.leave(lease)


class _ToAddress:
    """The dataflow may be another machine's, so its runs get none of this one's folders and variables."""

    def __init__(self, url: str, token: str | None, patience: float) -> None:
        try:
            parts = urlsplit(url.strip())
            is_ours = parts.scheme == "http" and parts.hostname and parts.port and parts.path in ("", "/")
        except ValueError:
            is_ours = False
        if not is_ours:
            raise InputError("`url` must be like http://127.0.0.1:PORT, as in .switchboard/endpoint.json.")
        token = (token or parse_qs(parts.fragment).get("token", [""])[0]).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(
                "Give the `token` from .switchboard/endpoint.json, or the workbench's whole link."
            )
        self._api = AddressApi(f"http://{parts.netloc}", token, patience)
        self._has_answered = False

    def open(self) -> Api:
        if not self._has_answered:  # a wrong address is not worth the patience that a restart is
            self._api.with_patience(0).get(route("status"))
            self._has_answered = True
        return self._api

    def close(self) -> None:
        pass

    def surroundings(self, workspace: str | None) -> dict[str, Any]:
        return {"workspace": workspace}

    def files_of(self, run: str) -> files.Source:
        return partial(files.downloaded, self._api, run)
