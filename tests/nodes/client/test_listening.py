import socket

import pytest

from switchboard.common.errors import InputError
from switchboard.nodes.client.guard import Guard
from switchboard.nodes.client.listening import Listening, configured, listen


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    return tmp_path


def endpoint(folder, **settings):
    listener, written = listen(folder / "endpoint.json", Listening(**settings))
    listener.close()
    return written


def test_the_default_is_loopback_and_the_port_and_tokens_stay(folder):
    first = endpoint(folder)
    assert configured() == Listening() and first["url"].startswith("http://127.0.0.1:")
    port = int(first["url"].rpartition(":")[2])
    assert endpoint(folder) == endpoint(folder, port=port) == first
    assert endpoint(folder, address="127.0.0.2", port=port)["url"] == f"http://127.0.0.2:{port}"


def test_a_fixed_port_that_is_taken_is_an_error(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="already in use"):
        endpoint(folder, port=taken.getsockname()[1])


def test_variables_come_before_the_file_and_a_temporary_dataflow_takes_neither(folder, monkeypatch):
    (folder / "config.toml").write_text(
        '[client]\nport = 1\nhosts = ["https://Board.Example.com:8443/", "büro.example"]'
    )
    monkeypatch.setenv("SWITCHBOARD_CLIENT_PORT", "2")
    assert (configured().port, configured().hosts) == (2, ["board.example.com", "xn--bro-hoa.example"])
    (folder / ".env").write_text("SWITCHBOARD_CLIENT_ADDRESS=board.example.com")
    with pytest.raises(InputError, match=r"SWITCHBOARD_CLIENT_ADDRESS: .* Names go in `hosts`"):
        configured()
    monkeypatch.setenv("SWITCHBOARD_TEMPORARY", "1")
    assert configured() == Listening()


PROXIED = {"hosts": ["board.example.com"]}


@pytest.mark.parametrize(
    ("settings", "host", "origin", "passes"),
    [
        ({}, "board.example.com", "", False),
        ({}, "192.0.2.7:80", "", False),
        ({"address": "0.0.0.0"}, "192.0.2.7:80", "http://192.0.2.7:80", True),
        ({"address": "::"}, "[2001:db8::1]", "", True),
        ({"address": "0.0.0.0"}, "192.0.2.7:80", "http://192.0.2.8:80", False),
        ({"address": "0.0.0.0"}, "other.example", "", False),
        (PROXIED, "Board.example.com", "https://board.example.com:8443", True),
        (PROXIED, "127.0.0.1:80", "https://board.example.com", True),
        (PROXIED, "board.example.com.other.example", "", False),
        (PROXIED, "board.example.com", "https://other.example", False),
        (PROXIED, "board.example.com", "null", False),
    ],
)
def test_which_hosts_and_origins_are_ours(settings, host, origin, passes):
    headers = {b"host": host.encode()} | ({b"origin": origin.encode()} if origin else {})
    guard = Guard(None, "token", "mcp", Listening(**settings))
    assert (guard._fault({"method": "GET", "path": "/"}, headers) is None) == passes
