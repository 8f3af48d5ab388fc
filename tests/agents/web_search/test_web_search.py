import re

import ddgs.http_client
import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard import StepError
from switchboard.agents.shared.fetch import Fetched, WebSettings
from switchboard.agents.web_search import agent, reader
from switchboard.agents.web_search.browser import find_browser
from switchboard.agents.web_search.page import extract, read
from tests import documents
from tests.proxies import NAME
from tests.website import ALLOW_LOOPBACK, DATA, Answer, Site, Steps, redirect

pytest_plugins = ["tests.website", "tests.proxies"]
needs_browser = pytest.mark.skipif(not find_browser(WebSettings()), reason="needs Playwright and Chromium")


@pytest.fixture
def web(configure):
    return Steps(agent)


def go(choice):
    return {"quote": "", "done": False, "next": choice}


def quote(pattern):
    """A model that can only report what the page in its prompt says."""

    def reply(request):
        choices = request.schema["properties"].get("next")
        found = {"quote": re.search(pattern, request.last)[0], "done": True}
        return found | ({"next": choices["enum"][0]} if choices else {})

    return reply


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the sample pages")
def test_real_pages_give_their_article(web, site):
    def runs(text):
        letters = re.sub(r"\W", "", text)
        return {letters[start : start + 8] for start in range(len(letters) - 7)}

    for expected in (DATA / "pages").glob("*.expected.html"):
        site["/"] = expected.with_name(expected.name.replace(".expected", "")).read_bytes()
        page = web(op="open", url=site.url)
        got, wanted = (
            runs(page["text"]),
            runs(lxml.html.fromstring(expected.read_text("utf-8")).text_content()),
        )
        assert len(got & wanted) > 0.9 * max(len(got), len(wanted)), expected.name
        assert page["title"] and page["links"]


def test_open_gives_the_final_url_title_text_and_links(web, site):
    links = '<a href="b#top">B</a> <a href="b">again</a> <a href="mailto:a@b.example">mail</a>'
    site["/old"] = redirect("/docs/a")
    site["/docs/a"] = (
        f"<title>Tides</title><nav>{links}</nav><article><p>{'High at noon. ' * 30}</p></article>"
    )
    assert web(op="open", url=f"{site.url}/old") == {
        "url": f"{site.url}/docs/a",
        "title": "Tides",
        "text": ("High at noon. " * 30).strip(),
        "links": [{"text": "B", "url": f"{site.url}/docs/b"}],
    }


@pytest.mark.parametrize(
    ("text", "encoding", "meta", "type"),
    [
        ("朱镕基说，今天的天气很好。", "gbk", '<meta charset="gb2312">', "text/html"),
        ("今天的天气很好，我们一起去公园散步。", "gbk", "", "text/html"),
        ("むかしむかし、犬がいました。", "shift_jis", "", "text/html; charset=Shift_JIS"),
        ("Café crème", "utf-16", "", "text/html"),
        ("Café 😀", "utf-8", "", "text/html"),
    ],
)
def test_encodings(web, site, text, encoding, meta, type):
    site["/"] = Answer(f"{meta}<p>{text}</p>".encode(encoding), type=type)
    assert web(op="open", url=site.url)["text"] == text


@pytest.mark.parametrize("whole", [False, True])
def test_markup_keeps_its_meaning_in_an_article_and_in_a_whole_page(whole):
    said = "On <time>5 May</time> 10<sup>6</sup> litres of H<sub>2</sub>O cost <s>$9</s>$5"
    html = f"<article><p>{'High at noon. ' * 30}</p><p>{said}<sup><a href='#n'>1</a></sup>.</p></article>"
    text = extract("http://site.example/", html, whole).text
    assert text.endswith("On 5 May 10^6 litres of H_2O cost ~~$9~~$5[1].")


def test_plain_text_comes_as_it_is(web, site):
    site["/"] = Answer("a < b\n  <indented>\n", type="text/plain")
    assert web(op="open", url=site.url)["text"] == "a < b\n  <indented>\n"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(b"%PDF-1.7 plain", type="application/pdf"), "broken or cut short"),
        (Answer(b"PK\3\4\0\0", type="text/html"), "binary file"),
        (Answer(b"\xff\xd8\xff\xe1\x12\x34", type="image/jpeg"), "binary file"),
        (Answer(""), "has no text"),
        (Answer("<noscript>Turn it on.</noscript><script src=app.js></script>"), "without JavaScript"),
    ],
)
def test_a_page_without_text_is_never_an_empty_success(web, site, monkeypatch, answer, words):
    monkeypatch.setattr(reader, "find_browser", lambda _settings: None)
    site["/"] = answer
    with pytest.raises(StepError, match=words):
        web(op="open", url=site.url)


TAGS = [
    "<p>",
    "</p>",
    "<a href='",
    "'>",
    "http://[",
    "<base href='",
    "<title>",
    "<!--",
    "</html>",
    "<table>",
    "&#1;",
]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(TAGS) | st.text(max_size=4)), st.booleans())
def test_any_markup_gives_a_page(parts, whole):
    page = extract("http://site.example/", "".join(parts), whole)
    assert all(link.url.startswith("http") for link in page.links)


def test_searxng_is_paged_and_the_top_hits_are_read(web, site, configure):
    def results(hit):
        names = {"1": "ab", "2": "bc"}.get(hit.path[-1], "")
        return {"results": [{"url": f"{site.url}/{name}", "title": name, "content": None} for name in names]}

    configure(f'{ALLOW_LOOPBACK}searxng = "{site.url}/"')
    site["/search"], site["/a"] = results, "<p>Page A</p>"
    a, b, c = web(op="search", query="a&b 天", limit=10, read=2)
    assert site.hits[0].path == "/search?q=a%26b+%E5%A4%A9&format=json&pageno=1"
    assert (a["text"], "404" in b["error"]) == ("Page A", True)
    assert c == {"title": "c", "url": f"{site.url}/c", "snippet": ""}


def test_a_configured_searxng_does_not_open_its_host_to_pages(web, site, configure):
    configure(f'[web]\nsearxng = "{site.url}"')
    site["/search"] = {"results": [{"url": f"{site.url}/private"}]}
    assert "not a public address" in web(op="search", query="x", limit=1, read=1)[0]["error"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(status=429), "rate limited"),
        (
            Answer({"results": [], "unresponsive_engines": [["brave", "too many requests"]]}),
            "rate limited.*brave",
        ),
        (Answer(status=403), "search.formats"),
        (Answer("<html>"), "did not answer with SearXNG's JSON"),
    ],
)
def test_searxng_failures_are_named(web, site, configure, answer, words):
    configure(f'[web]\nsearxng = "{site.url}"')
    site["/search"] = answer
    with pytest.raises(StepError, match=words):
        web(op="search", query="x")


def test_ddgs_hits_and_rate_limits(web, site, monkeypatch):
    send = ddgs.http_client.HttpClient.request
    monkeypatch.setattr(
        ddgs.http_client.HttpClient, "request", lambda self, *_, **__: send(self, "GET", f"{site.url}/engine")
    )
    hit = '<h2><a href="https://a.example/">Tides</a></h2><a href="https://a.example/">High at noon</a>'
    site["/engine"] = f'<html><body><div class="result__body">{hit}</div></body></html>'
    assert web(op="search", query="tides") == [
        {"title": "Tides", "url": "https://a.example/", "snippet": "High at noon"}
    ]
    site["/engine"] = Answer(status=429)
    with pytest.raises(StepError, match="rate limited"):
        web(op="search", query="tides")


def test_ddgs_goes_by_the_proxy_and_trusts_ssl_cert_file(web, proxy, secure_site, configure, monkeypatch):
    send = ddgs.http_client.HttpClient.request
    monkeypatch.setattr(
        ddgs.http_client.HttpClient, "request", lambda self, *_, **__: send(self, "GET", secure_site.url)
    )
    configure(f'[web]\nproxy = "{proxy.url}"')
    hit = '<h2><a href="https://a.example/">Tides</a></h2><a href="https://a.example/">High at noon</a>'
    page = f'<html><body><div class="result__body">{hit}</div></body></html>'
    proxy.site, secure_site["/"] = secure_site, Answer(page, headers={"content-length": len(page)})
    assert web(op="search", query="tides")[0]["title"] == "Tides"
    assert set(proxy.asked) == {NAME}


def test_browse_backs_out_of_dead_ends_and_cites_the_page(web, site, configure, model):
    configure(ALLOW_LOOPBACK, model)
    site["/"] = '<a href="/gone">Gone</a> <a href="/jobs">Jobs</a> <a href="/visit">Visit</a>'
    site["/jobs"] = "<p>No openings.</p>"
    site["/visit"] = "<title>Visit us</title><footer>Open from 9 to 5.</footer>"
    model.queue(go("Gone"), go("Jobs"), go("Visit"), quote("Open from.*"))
    answer = web(op="browse", goal="opening hours", url=site.url)
    assert answer == f"Open from 9 to 5. [1]\n\n[1] Visit us {site.url}/visit"


def test_browse_takes_no_quote_that_the_page_does_not_hold(web, site, configure, model):
    configure(ALLOW_LOOPBACK, model)
    site["/"], site["/tower"] = '<a href="/tower">Tower</a>', "<p>It is 41 m high.</p>"
    model.queue({"quote": "It is 100 m high.", "done": True, "next": "Tower"}, quote("It is.*"))
    assert (
        web(op="browse", goal="its height", url=site.url) == f"It is 41 m high. [1]\n\n[1] {site.url}/tower"
    )


@pytest.mark.parametrize(
    ("copied", "cited"),
    [
        ("holds 106 litres", "holds 10^6 litres"),
        ("It holds 10", "It holds 10^6"),
        ("15 degrees", "-1.5 degrees."),
        ("is open", "~~is open~~"),
    ],
)
def test_browse_cites_the_pages_own_words(web, site, configure, model, copied, cited):
    configure(ALLOW_LOOPBACK, model)
    site["/"] = "<p>It holds 10<sup>6</sup> litres at -1.5 degrees. <del>It is open daily.</del></p>"
    model.queue({"quote": copied, "done": True})
    assert web(op="browse", goal="facts", url=site.url).startswith(f"{cited} [1]")


def test_browse_stops_at_max_pages(web, site, configure, model):
    configure(ALLOW_LOOPBACK, model)
    site["/"] = lambda _hit: f'<a href="/?{len(site.hits)}">On</a>'
    model.on("agent", go("On"))
    with pytest.raises(StepError, match=r"Did not find 'the end' within max_pages \(3\)"):
        web(op="browse", goal="the end", url=site.url, max_pages=3)
    assert len(site.hits) == len(model.requests) == 3


def test_browse_reads_a_long_page_in_parts(web, site, configure, model):
    model.context = 2048
    configure(ALLOW_LOOPBACK, model)
    site["/"] = f"<p>{'Nothing here. ' * 170}</p><p>The code is 7.</p>"
    model.queue(go("Read the rest of this page"), quote("The code.*"))
    assert web(op="browse", goal="a number", url=site.url).startswith("The code is 7. [1]")


def test_browse_without_a_url_starts_from_a_search(web, site, configure, model):
    configure(f'{ALLOW_LOOPBACK}searxng = "{site.url}"', model)
    site["/search"] = {"results": [{"url": f"{site.url}/tides", "title": "Tides"}]}
    site["/tides"] = "<p>High at noon.</p>"
    model.queue(go("Tides"), quote("High at.*"))
    assert f"{site.url}/tides" in web(op="browse", goal="when the tide is high")


@needs_browser
def test_the_browser_renders_clicks_and_keeps_to_the_address_rules(web, site, configure, model):
    configure('[web]\nallow_hosts = ["localhost"]', model)
    with Site() as private:
        site["/away"], site["/moved"] = redirect(private.url), redirect("/code")
        site["/data"], site["/code"] = "Loaded by script", "<p>The code is 7.</p>"
        site["/"] = f"""<p id=out></p><iframe src="{private.url}"></iframe><script src="/away"></script>
            <link rel=preconnect href="{private.url}">
            <button onclick="fetch('/buy', {{method: 'POST'}})">Buy</button>
            <button onclick="location = '{private.url}'">Leave</button>
            <button onclick="location = '/moved'">Show</button>
            <script>
              fetch('{private.url}'); new WebSocket('ws://127.0.0.1:{private.server_port}');
              fetch('/data', {{method: 'POST'}}).then(r => r.text()).then(text => out.innerText = text);
            </script>"""
        model.queue(go("Buy"), go("Leave"), go("Show"), quote("The code is.*"))
        answer = web(op="browse", goal="a number", url=f"http://localhost:{site.server_port}")
        assert private.connections == 0
    assert answer.startswith("The code is 7. [1]") and answer.endswith("/code")
    assert "Loaded by script" in model.requests[0].last
    assert "Refused 127.0.0.1" in model.requests[2].last
    assert site.posts("/buy") == []


@needs_browser
def test_open_renders_a_page_that_is_empty_without_its_script(web, site):
    site["/"] = (
        "<div id=app>Loading</div><script>setTimeout(() => app.innerText = 'It is 今天', 100)</script>"
    )
    assert web(op="open", url=site.url)["text"] == "It is 今天"


@needs_browser
def test_the_browser_keeps_the_meaning_of_tags_and_style_sheets(web, site, configure, model):
    configure(ALLOW_LOOPBACK, model)
    site["/"] = """<style>.old {text-decoration: line-through} .no {display: none} i {display: block}</style>
        <p id=app></p><details><summary>More</summary>Folded</details><b class=no>Hidden</b><i>1</i><i>2</i>
        <script>app.innerHTML = '10<sup>6</sup> litres for <span class=old>$9</span>$5'</script>"""
    assert "10^6 litres for ~~$9~~$5" in web(op="open", url=site.url)["text"]
    model.queue(quote("10.*"))
    web(op="browse", goal="the price", url=site.url)
    assert "\n10^6 litres for ~~$9~~$5\nMore\n1\n2\n" in model.requests[0].last


def test_markdown_that_starts_with_a_comment_is_not_taken_for_html():
    text = "<!-- badges -->\n# Title\n\n    List<int> indented\n"
    fetched = Fetched("https://a.example", 200, {"content-type": "text/plain"}, text.encode())
    assert read(fetched, whole=False).text == text


def test_a_document_is_read_by_its_content_whatever_its_type_says(web, site):
    site["/a"] = Answer(documents.pdf("one", "two"), type="text/html")
    site["/b"] = Answer(documents.xlsx(Costs=[["tea", 3]]), type="application/octet-stream")
    site["/scan"] = Answer(documents.pdf(documents.SCAN), type="application/pdf")
    assert web(op="open", url=f"{site.url}/a")["text"].endswith("[Page 2 of 2]\ntwo\n")
    assert web(op="open", url=f"{site.url}/b")["text"] == "[Sheet Costs]\ntea | 3\n"
    with pytest.raises(StepError, match="scanned"):
        web(op="open", url=f"{site.url}/scan")
