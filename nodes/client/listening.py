"""Where the client listens, and the endpoint file that tells callers."""

import json
import os
import secrets
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, field_validator

from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import InputError, invalid
from switchboard.common.paths import is_temporary, project_dir, write_atomic

_TOKENS = ("token", "mcp_token")


class Listening(Settings):
    """[client] in config.toml."""

    address: str = "127.0.0.1"
    port: int = Field(0, ge=0, le=65535)  # 0 is any
    hosts: list[str] = Field(default_factory=list)  # the names under which others reach it

    @field_validator("address")
    @classmethod
    def _ip_address(cls, written: str) -> str:
        address = written.strip().strip("[]").lower()
        try:
            return str(ip_address("127.0.0.1" if address == "localhost" else address))
        except ValueError:
            raise ValueError(f"'{written}' is no IP address, such as 0.0.0.0. Names go in `hosts`.") from None

    @field_validator("hosts", mode="before")
    @classmethod
    def _listed(cls, written: Any) -> Any:
        return written.replace(",", " ").split() if isinstance(written, str) else written

    @field_validator("hosts")
    @classmethod
    def _names(cls, written: list[str]) -> list[str]:
        """A whole URL will do."""
        names = [host_name(each.strip().rpartition("://")[2]) for each in written]
        if not all(names) or "*" in "".join(names):
            raise ValueError("give each name in full, such as board.example.com.")
        return [name.encode("idna").decode() for name in names]


def host_name(host: str) -> str:
    """Without its port and brackets, and in lower case. Empty for what is no host."""
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def configured() -> Listening:
    """[client], and then SWITCHBOARD_CLIENT_*. A temporary dataflow serves only its own commands."""
    if is_temporary():
        return Listening()
    try:
        config = load_config()
    except InputError as error:  # pipelines that need no setting still run
        print(error, flush=True)
        return Listening()
    written = config.section("client", Listening).model_dump()
    names = {key: f"SWITCHBOARD_CLIENT_{key.upper()}" for key in written}
    exported = {key: config.variables[name] for key, name in names.items() if config.variables.get(name)}
    try:
        return Listening.model_validate(written | exported)
    except ValidationError as error:
        problem = invalid(error)
        raise InputError(f"{names[str(problem.place[0])]}: {str(problem).partition(': ')[2]}") from None


def listen(file: Path, settings: Listening) -> tuple[socket.socket, dict[str, str]]:
    """Keeps the port and the tokens that callers have, unless the port is taken or the project is a copy."""
    here = str(project_dir().resolve())
    known, known_port = _as_before(file, here)
    try:
        listener = _bind(settings, known_port)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.address}, port {settings.port}: {os.strerror(error.errno or 0)}. "
            "See [client] in config.toml."
        ) from None
    port = listener.getsockname()[1]
    kept = known if port == known_port else {}
    tokens = {name: kept.get(name) or secrets.token_urlsafe(32) for name in _TOKENS}
    address = ip_address(settings.address)
    host = "127.0.0.1" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
    endpoint = {"url": f"http://{host}:{port}", **tokens, "project": here}
    if endpoint != known:
        write_atomic(file, json.dumps(endpoint).encode())
    return listener, endpoint


def _as_before(file: Path, project: str) -> tuple[dict[str, str], int]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        known = json.loads(file.read_bytes())
        if known["project"] == project:
            return known, urlsplit(known["url"]).port or 0
    return {}, 0


def _bind(settings: Listening, known_port: int) -> socket.socket:
    if not settings.port:
        with suppress(OSError):
            return _socket(settings.address, known_port)
    return _socket(settings.address, settings.port)


def _socket(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server(
        (address, port), family=family, backlog=2048, dualstack_ipv6=address == "::"
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
