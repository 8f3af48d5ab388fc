import asyncio
import socket

import httpx2
import pytest

from switchboard.common.network import async_client, proxy_for, sync_client, tls
from tests.proxies import NAME
from tests.website import redirect

pytest_plugins = ["tests.website", "tests.proxies"]
pytestmark = pytest.mark.usefixtures("names")

PROXY = "http://proxy.test:3128"


@pytest.fixture(params=["async", "sync"])
def get(request):
    async def get_async(url):
        async with async_client(follow_redirects=True) as client:
            return (await client.get(url)).text

    def get_sync(url):
        with sync_client(follow_redirects=True) as client:
            return client.get(url).text

    return get_sync if request.param == "sync" else lambda url: asyncio.run(get_async(url))


def test_a_name_that_only_the_proxy_knows_is_reached_with_its_login(get, proxy, secure_site, monkeypatch):
    monkeypatch.setenv("all_proxy", proxy.url.replace("://", "://me:p%40ss@"))
    proxy.site, secure_site["/"] = secure_site, "hello"
    assert get(secure_site.url) == "hello"
    assert (proxy.asked, proxy.logins) == ([NAME], ["me:p@ss"])


def test_a_redirect_to_loopback_leaves_the_proxy(get, proxy, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    proxy.site, site["/"], site["/here"] = site, redirect(f"{site.url}/here"), "here"
    assert get(f"http://{NAME}/") == "here"
    assert proxy.asked == [NAME]


def test_an_unknown_authority_is_refused_with_the_fix(get, secure_site, names, monkeypatch):
    names[NAME], secure_site["/"] = ["127.0.0.1"], "hello"
    assert get(secure_site.url) == "hello"
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(httpx2.ConnectError, match=r"CERTIFICATE_VERIFY_FAILED.*SSL_CERT_FILE"):
        get(secure_site.url)


def test_ssl_cert_file_adds_to_the_certificates_of_the_system(authority, monkeypatch):
    system = len(tls().get_ca_certs())
    monkeypatch.setenv("SSL_CERT_FILE", str(authority / "ca.pem"))
    assert len(tls().get_ca_certs()) == system + 1


def test_a_missing_ssl_cert_file_is_named_and_stops_only_https(get, site, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    site["/"] = "hello"
    assert get(site.url) == "hello"
    with pytest.raises(httpx2.ConnectError, match=r"SSL_CERT_FILE names .*gone\.pem"):
        get(f"https://{NAME}/")


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4"])
def test_a_proxy_that_is_down_or_not_valid_is_named_without_its_password(get, scheme, monkeypatch):
    unready = socket.socket()
    unready.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{unready.getsockname()[1]}"
    monkeypatch.setenv("https_proxy", f"{scheme}://me:hunter2@{address}")
    with unready, pytest.raises(httpx2.TransportError, match=f"proxy '?{address}") as raised:
        get(f"https://{NAME}/")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "host",
    ["localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "127.1", "0.0.0.0", "[::1]", "[::ffff:7f00:1]"],
)
def test_loopback_never_has_a_proxy(host):
    assert proxy_for(f"http://{host}:8000/", PROXY) == ""


@pytest.mark.parametrize(
    ("no_proxy", "direct", "carried"),
    [
        ("a.test, Corp.Test", "https://wiki.corp.test", "https://notcorp.test"),
        (".corp.test", "https://wiki.corp.test", "https://corp.test.example"),
        ("*.corp.test", "https://wiki.corp.test", "https://notcorp.test"),
        ("corp.test:443", "https://corp.test", "https://corp.test:8443"),
        ("10.0.0.0/8", "http://10.1.2.3:11434", "http://11.1.2.3"),
        ("fd00::/8", "http://[fd00::1]", "http://10.1.2.3"),
    ],
)
def test_no_proxy_takes_names_ports_and_networks(no_proxy, direct, carried, monkeypatch):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(direct, PROXY), proxy_for(carried, PROXY)) == ("", PROXY)


def test_the_most_specific_proxy_wins_however_it_is_written(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://all.test:1080")
    monkeypatch.setenv("https_proxy", "secure.test:3128")
    assert proxy_for("http://a.test") == "socks5://all.test:1080"
    assert proxy_for("https://a.test") == "http://secure.test:3128"
    assert proxy_for("https://a.test", PROXY) == PROXY
    monkeypatch.setenv("no_proxy", "b.test,*")
    assert proxy_for("https://a.test") == ""
