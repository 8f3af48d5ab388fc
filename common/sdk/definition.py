"""What an agent is, as far as its results depend on it: its code, its settings and its model."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.config.settings import load_config
from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.secrets.markers import redact_value
from switchboard.common.values.digests import digest_of, digest_of_bytes

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_OF_THE_PROCESS = {"error", "incarnation", "holding", "concurrency", "timeout", "revision"}
_OF_THE_CONNECTION = {"key", "prices", "timeout", "retries"}


class Defined(Protocol):
    def descriptor(self) -> NodeDescriptor: ...

    def written(self) -> tuple[Any, list[Path]]: ...

    def packages(self) -> set[str]: ...


class Definition:
    """A process runs the code that it loaded, so each file is hashed when it is first seen loaded."""

    def __init__(self, agent: Defined, variables: Iterable[str]) -> None:
        """`variables` are those that the dataflow's file gives the node."""
        self._words = set(variables)
        self._agent = agent
        self._modules: set[str] = set()
        self._loaded: dict[str, str] = {}  # by path

    def descriptor(self) -> NodeDescriptor:
        return self._agent.descriptor()

    def note_imports(self) -> None:
        if len(sys.modules) == len(self._modules):
            return
        modules, own = dict(sys.modules), self._agent.packages() - {"switchboard"}
        for name in (name for name in modules if name not in self._modules):
            path, package = _file_of(modules[name]), name.partition(".")[0]
            if path and (package in own or not (package == "switchboard" or _is_installed(path))):
                path = os.path.abspath(path)
                data = _bytes_of(path)
                self._loaded = self._loaded | {path: digest_of_bytes(data)}  # threads may be reading it
                self._words = self._words | words_in(data.decode(errors="replace"))
        self._modules = set(modules)

    def words(self) -> set[str]:
        return self._words | words_in(self._agent.written()[0])

    def files(self) -> list[str]:
        return [*self._loaded, *map(os.path.abspath, self._agent.written()[1])]

    def code(self, paths: Iterable[str], salt: str) -> dict[str, str]:
        """An edit counts at once, and again when the agent has taken it up."""
        on_disk = {path: digest_of_bytes(_bytes_of(path)) for path in paths}
        return {path: digest_of([now, self._loaded.get(path, now)], salt) for path, now in on_disk.items()}

    def settings(self) -> Any:
        descriptor = self._agent.descriptor()
        config = load_config()
        section = config.tables.get(descriptor.id)
        own = (
            {k: v for k, v in section.items() if k not in _OF_THE_CONNECTION}
            if isinstance(section, dict)
            else {}
        )
        with suppress(InputError):  # the step says so, if it reads that setting
            own = config.expand(own)
        described = descriptor.model_dump(mode="json", exclude=_OF_THE_PROCESS)
        return [_release(), described, self._agent.written()[0], own]

    def model(self) -> Any:
        config = load_config()
        settings = config.llm(self._agent.descriptor().id)
        chosen = settings.model_dump(mode="json", exclude=_OF_THE_CONNECTION)
        if settings.provider:
            return [chosen, config.variables.get(PROVIDERS[settings.provider].url_variable)]
        return [chosen, config.expand(config.tables.get("model")) if settings.is_embedded else None]

    def revision(self) -> str:
        """For the steps of other agents that call this one. Anyone may read it, so no secret goes in."""
        self.note_imports()
        try:
            model = self.model() if self._agent.descriptor().uses_model else None
            return digest_of(redact_value([self.settings(), model, sorted(self._loaded.values())]))
        except InputError:  # a mistake in config.toml, which whoever needs a setting reports
            return ""


def words_in(value: Any) -> set[str]:
    """All in a JSON value that could be a variable's name."""
    texts, pending = [], [value]
    for each in pending:
        if isinstance(each, str):
            texts.append(each)
        elif isinstance(each, (dict, list)):
            pending += each.values() if isinstance(each, dict) else each
    return set(_WORD.findall(" ".join(texts)))


def _file_of(module: object) -> str:
    """Without the module's own `__getattr__`, which may import more."""
    try:
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return path if isinstance(path, str) else ""


def _is_installed(path: str) -> bool:
    return "-packages/" in path or path.startswith(_pythons_own())


@cache
def _pythons_own() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "scripts"))


@cache
def _release() -> str:
    return version("dora-switchboard")


def _bytes_of(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
