import asyncio
import gzip
import itertools
import time
import tracemalloc
from ipaddress import ip_address

import pytest

from switchboard import StepError
from switchboard.agents.shared import fetch as fetching
from switchboard.agents.shared.fetch import WebSettings, fetch, is_allowed, is_public
from switchboard.common import limits
from tests.proxies import NAME
from tests.website import Answer, Site, redirect

pytest_plugins = ["tests.website", "tests.proxies"]
pytestmark = pytest.mark.usefixtures("names")


def get(url, allow=("127.0.0.1",), **settings):
    return asyncio.run(fetch(url, WebSettings(allow_hosts=list(allow), **settings))).checked()


@pytest.mark.parametrize(
    "addresses",
    [
        "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1",
        "224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1",
        "::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1",
    ],
)
def test_addresses_that_are_not_public(addresses):
    assert [each for each in addresses.split() if is_public(ip_address(each))] == []


def test_addresses_that_are_public():
    for each in ("1.1.1.1", "2606:4700::1111", "::ffff:1.1.1.1", "64:ff9b::1.1.1.1"):
        assert is_public(ip_address(each))


def test_allow_hosts_takes_names_addresses_and_networks():
    address = ip_address("10.1.2.3")
    assert all(is_allowed("wiki.lan", address, [entry]) for entry in ("Wiki.lan", "10.1.2.3", "10.0.0.0/8"))
    assert not is_allowed("wiki.lan", address, ["lan", "10.1.2.4", "192.168.0.0/16", "::1"])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_before_connecting_however_it_is_spelt(site, host):
    with pytest.raises(StepError, match=r"not a public address.*allow_hosts"):
        get(f"http://{host}:{site.server_port}/", allow=[])
    assert site.connections == 0


def test_a_redirect_is_checked_like_the_first_request(site):
    with Site() as private:
        site["/"] = redirect(private.url)
        with pytest.raises(StepError, match=r"Refused 127\.0\.0\.1"):
            get(f"http://localhost:{site.server_port}/", allow=["localhost"])
        assert (len(site.hits), private.connections) == (1, 0)


def test_the_connection_goes_to_the_address_that_was_checked(site, monkeypatch):
    asked = []

    async def resolve(host):
        asked.append(host)
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(fetching, "resolve", resolve)
    site["/"] = "hello"
    assert get(f"http://once.invalid:{site.server_port}/").body == b"hello"
    assert asked == ["once.invalid"]
    assert site.hits[0].headers["host"] == f"once.invalid:{site.server_port}"


def test_a_certificate_is_verified_for_the_name_and_not_the_address(secure_site, names):
    names[NAME], secure_site["/"] = ["127.0.0.1"], "hello"
    assert get(secure_site.url).body == b"hello"
    with pytest.raises(StepError, match="CERTIFICATE_VERIFY_FAILED"):
        get(f"https://127.0.0.1:{secure_site.server_port}/")


@pytest.mark.parametrize("addresses", [None, ["198.18.0.7"], ["fdfe:dcba:9876::7", "198.19.0.7"]])
def test_a_proxy_carries_a_name_that_has_no_real_address_here(proxy, secure_site, names, addresses):
    if addresses:
        names[NAME] = addresses
    proxy.site, secure_site["/"] = secure_site, "hello"
    assert get(secure_site.url, allow=[], proxy=proxy.url).body == b"hello"
    assert proxy.asked == [NAME]


def test_a_resolver_that_never_answers_does_not_stop_the_proxy(proxy, site, monkeypatch):
    monkeypatch.setattr(fetching, "resolve", lambda _host: asyncio.Event().wait())
    monkeypatch.setattr(fetching, "_LOOKUP_SECONDS", 0.01)
    proxy.site, site["/"] = site, "hello"
    assert get(f"http://{NAME}/", proxy=proxy.url).body == b"hello"


def test_the_environments_proxy_is_used_but_for_no_proxy(proxy, site, monkeypatch):
    monkeypatch.setenv("all_proxy", proxy.url)
    proxy.site, site["/"] = site, "hello"
    assert get(f"http://{NAME}/").body == b"hello"
    monkeypatch.setenv("no_proxy", NAME)
    with pytest.raises(StepError, match="Cannot find the host"):
        get(f"http://{NAME}/")


@pytest.mark.parametrize(
    "host",
    [
        *["localhost", "a.localhost", "127.1", "10.1.2.3", "0xa010203", "10.1.2.3."],
        *["[fd00::1]", "198.18.0.7"],
        *["wiki", "printer.local", "db.internal.", "private.example.com", "mixed.example.com"],
    ],
)
def test_a_proxy_is_no_way_to_a_private_host_even_by_a_redirect(proxy, site, names, host):
    names |= {"private.example.com": ["10.1.2.3"], "mixed.example.com": ["198.18.0.7", "10.1.2.3"]}
    proxy.site, site["/"] = site, redirect(f"http://{host}:{site.server_port}/next")
    with pytest.raises(StepError, match=r"Refused|Cannot find the host a\.localhost"):
        get(f"http://{NAME}/", allow=[], proxy=proxy.url)
    assert (proxy.asked, len(site.hits)) == ([NAME], 1)


def test_an_allowed_host_goes_by_the_proxy_only_if_it_is_unknown_here(proxy, site, names):
    proxy.site, site["/"], names["near.lan"] = site, "hello", ["127.0.0.1"]
    for host in ("near.lan", "far.lan"):
        assert get(f"http://{host}:{site.server_port}/", allow=[host], proxy=proxy.url).body == b"hello"
    assert proxy.asked == ["far.lan"]


def test_a_fake_address_without_a_proxy_names_the_fix(names):
    names[NAME] = ["198.18.0.7"]
    with pytest.raises(StepError, match=r"set \[web\] proxy"):
        get(f"http://{NAME}/")


@pytest.mark.parametrize(
    "url", ["file:///notes.txt", "ftp://localhost/", "http://", "http://localhost:port", ""]
)
def test_other_urls_are_named_as_such(url):
    with pytest.raises(StepError, match=r"not an http or https URL|not a valid URL"):
        get(url, allow=[])


def test_redirects_are_followed_up_to_a_limit(site):
    site["/a"], site["/b"], site["/loop"] = redirect("/b"), "here", redirect("/loop")
    assert get(f"{site.url}/a").url == f"{site.url}/b"
    with pytest.raises(StepError, match="redirects more than"):
        get(f"{site.url}/loop")


def test_gzip_is_inflated_but_not_past_the_limit(site):
    headers = {"content-encoding": "gzip"}
    site["/small"] = Answer(gzip.compress(b"hello"), headers=headers)
    site["/large"] = Answer(gzip.compress(bytes(6 * limits.FETCH_BYTES), 6), headers=headers)
    assert get(f"{site.url}/small").body == b"hello"
    tracemalloc.start()
    with pytest.raises(StepError, match="larger than the limit"):
        get(f"{site.url}/large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * limits.FETCH_BYTES


def test_a_gzip_body_is_whole_or_fails(site):
    headers = {"content-encoding": "gzip"}
    site["/parts"] = Answer(gzip.compress(b"one ") + gzip.compress(b"two"), headers=headers)
    site["/cut"] = Answer(gzip.compress(bytes(range(256)))[:-20], headers=headers)
    assert get(f"{site.url}/parts").body == b"one two"
    with pytest.raises(StepError, match="stops before its end"):
        get(f"{site.url}/cut")


def test_an_endless_body_stops_at_the_limit(site):
    site["/"] = Answer(itertools.repeat(bytes(65536)))
    with pytest.raises(StepError, match="larger than the limit"):
        get(site.url)


def test_a_dripping_body_stops_at_the_deadline(site):
    site["/"] = Answer(time.sleep(0.02) or b"x" for _ in itertools.count())
    with pytest.raises(StepError, match=r"longer than 0\.2 s"):
        get(site.url, timeout=0.2)


@pytest.mark.parametrize(
    ("status", "words", "retryable"),
    [(404, "Not Found", False), (429, "rate limited", True), (503, "503", True)],
)
def test_a_status_is_named_and_says_whether_to_retry(site, status, words, retryable):
    site["/"] = Answer(status=status)
    with pytest.raises(StepError, match=words) as raised:
        get(site.url)
    assert raised.value.retryable is retryable
