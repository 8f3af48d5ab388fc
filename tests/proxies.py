"""Proxies and a certificate authority on loopback, and a resolver that looks up no real name.

PYTEST_DONT_REWRITE
"""

import os
import select
import socket
import ssl
import subprocess
import threading
from base64 import b64decode
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from tests.website import Site

NAME = "site.example.com"  # what the secure site's certificate is for


class Proxy(ThreadingTCPServer):
    """Speaks HTTP and SOCKS5. Whatever is asked for, it connects only to `site`, and notes it in `asked`."""

    daemon_threads = True

    def __init__(self, scheme):
        super().__init__(("127.0.0.1", 0), _Socks if scheme == "socks5" else _Http)
        self.url = f"{scheme}://127.0.0.1:{self.server_address[1]}"
        self.site, self.asked, self.logins = None, [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(StreamRequestHandler):
    rbufsize = 0

    def relay(self, host, first=b""):
        self.server.asked.append(host)
        with suppress(OSError), socket.create_connection(self.server.site.server_address) as far:
            far.sendall(first)
            other = {far: self.connection, self.connection: far}
            while True:
                ready = select.select(list(other), [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                other[ready].sendall(data)


class _Http(_Relay):
    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        headers = list(iter(lambda: self.rfile.readline().rstrip(), b""))
        for header in headers:
            if header.lower().startswith(b"proxy-authorization:"):
                self.server.logins.append(b64decode(header.split()[-1]).decode())
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.relay(target.rpartition(":")[0])
        else:
            url = urlsplit(target)
            line = f"{method} {url._replace(scheme='', netloc='').geturl()} {version}".encode()
            self.relay(url.hostname, b"\r\n".join([line, *headers, b"", b""]))


class _Socks(_Relay):
    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        if 2 in self.counted():
            self.wfile.write(b"\5\2")
            self.rfile.read(1)
            self.server.logins.append(f"{self.counted().decode()}:{self.counted().decode()}")
            self.wfile.write(b"\1\0")
        else:
            self.wfile.write(b"\5\0")
        is_name = self.rfile.read(4)[3] == 3
        host = self.counted().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        self.rfile.read(2)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        self.relay(host)


@pytest.fixture
def names(monkeypatch):
    """The resolver's answers, by name. No other name exists, and only loopback can be connected to."""
    known = {"localhost": ["127.0.0.1"]}
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        host = host.decode() if isinstance(host, bytes) else host
        numeric = flags | socket.AI_NUMERICHOST
        addresses = known.get(host, [host])
        return [found for each in addresses for found in look_up(each, port, family, type, proto, numeric)]

    def connect_to_loopback(self, address):
        assert self.family == socket.AF_UNIX or address[0] == "127.0.0.1", f"{address} is not the test's own"
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(socket.socket, "connect", connect_to_loopback)
    for variable in list(os.environ):
        if variable.lower().endswith("_proxy") or variable.startswith("SSL_CERT_"):
            monkeypatch.delenv(variable)
    return known


@pytest.fixture(params=["http", "socks5"])
def proxy(request, names):
    with Proxy(request.param) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A folder with ca.pem, and with site.pem and site.key, which that authority made for NAME."""
    folder = tmp_path_factory.mktemp("authority")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for options in (
        "-subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem",
        f"-subj /CN={NAME} -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE"
        " -CA ca.pem -CAkey ca.key -keyout site.key -out site.pem",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure_site(authority, names, monkeypatch):
    """A site that speaks TLS as NAME. SSL_CERT_FILE holds its authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "site.pem", authority / "site.key")
    site = Site()
    site.socket = context.wrap_socket(site.socket, server_side=True)
    site.url = f"https://{NAME}:{site.server_port}"
    monkeypatch.setenv("SSL_CERT_FILE", str(authority / "ca.pem"))
    with site:
        yield site
