import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.fetch import Fetched
from agents.rss import agent
from agents.rss.catalogue import RssSettings
from agents.rss.feed import parse_feed
from common import StepError
from tests.website import ALLOW_LOOPBACK, DATA, Answer, Steps, feed

pytest_plugins = ["tests.website"]


@pytest.fixture
def rss(configure):
    return Steps(agent)


def entry(name, day=1, **tags):
    return {
        "title": name,
        "link": f"https://news.example/{name}",
        "pubDate": f"{day} Mar 2026 08:00 +0800",
    } | tags


def titles(entries):
    return [each["title"] for each in entries]


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the sample feeds")
def test_real_feeds_give_their_entries(rss, site):
    for name, expected in json.loads((DATA / "feeds" / "expected.json").read_bytes()).items():
        site[f"/{name}"] = Answer((DATA / "feeds" / name).read_bytes(), type="application/xml")
        got = rss(url=f"{site.url}/{name}")
        assert [{"title": each["title"], "published": each["published"]} for each in got] == expected, name


def test_an_entry_is_plain_text_with_an_absolute_link_and_a_utc_date(rss, site):
    site["/feed"] = feed(entry("a", link="/a", description="<p>One &amp; <b>t</b>wo</p><script>x</script>3"))
    assert rss(url=f"{site.url}/feed") == [
        {"title": "a", "link": f"{site.url}/a", "published": "2026-03-01T00:00:00Z", "summary": "One & two 3"}
    ]


@pytest.mark.parametrize(
    ("encoding", "declared", "type"),
    [
        ("gbk", "gb2312", "text/xml"),
        ("gbk", "gb2312", "text/xml; charset=utf-8"),
        ("gbk", "", "text/xml; charset=gbk"),
        ("gbk", "", "text/xml"),
        ("utf-8", "", "text/html"),
        ("utf-8-sig", "", "text/xml"),
        ("utf-16", "utf-16", "text/xml"),
    ],
)
def test_encodings(rss, site, encoding, declared, type):
    title = "人工智能的最新进展：新的开源模型今天发布"
    head = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    site["/"] = Answer((head + feed({"title": title}).body).encode(encoding), type=type)
    assert titles(rss(url=site.url)) == [title]


def test_feeds_merge_newest_first_without_duplicates(rss, site):
    site["/a"] = feed(entry("one", 1), entry("three", 3))
    site["/b"] = feed(entry("two", 2), entry("3!", 3, link="http://www.news.example/three/?utm_source=b"))
    assert titles(rss(url=[f"{site.url}/a", f"{site.url}/b"])) == ["three", "two", "one"]
    assert titles(rss(url=f"{site.url}/a {site.url}/b", limit=2)) == ["three", "two"]


def test_entries_that_share_a_link_in_one_feed_stay_apart(rss, site):
    site["/"] = feed(entry("one", link="https://show.example"), entry("two", link="https://show.example"))
    assert titles(rss(url=site.url)) == ["one", "two"]


def test_since_takes_a_date_or_an_age_and_keeps_undated_entries(rss, site):
    recent = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
    site["/"] = feed(entry("old", pubDate="2001-01-01"), entry("new", pubDate=recent), {"title": "undated"})
    assert titles(rss(url=site.url, since="2002-01-01")) == ["new", "undated"]
    assert titles(rss(url=site.url, since="24h")) == ["new", "undated"]
    assert titles(rss(url=site.url, since="1 hour")) == ["undated"]
    with pytest.raises(StepError, match="'lately' is neither a date"):
        rss(url=site.url, since="lately")


def test_an_atom_entry_that_was_only_updated_goes_by_that_date(rss, site):
    body = "<entry><title>v1</title><updated>2020-01-01T00:00:00Z</updated></entry>"
    site["/"] = f'<feed xmlns="http://www.w3.org/2005/Atom">{body}</feed>'
    assert rss(url=site.url)[0]["updated"] == "2020-01-01T00:00:00Z"
    assert rss(url=site.url, since="2021-01-01") == []


def test_new_only_holds_back_nothing_that_the_limit_cut(rss, site):
    site["/"] = feed(entry("a"), entry("b"), entry("c"))
    assert [titles(rss(url=site.url, new_only=True, limit=2)) for _ in range(3)] == [["a", "b"], ["c"], []]


@pytest.mark.parametrize(
    ("path", "later", "is_new"),
    [
        ("/a", entry("x", 2, guid="1", title="x, corrected"), False),
        ("/a", entry("x", guid="made up anew"), False),
        ("/b", entry("x", 2, guid="2", title="x, as another feed has it"), False),
        ("/a", entry("x", 2, guid="2"), True),
    ],
)
def test_what_counts_as_new(rss, site, path, later, is_new):
    urls = [f"{site.url}/a", f"{site.url}/b"]
    site["/a"], site["/b"] = feed(entry("x", guid="1")), feed()
    rss(url=urls, new_only=True)
    site["/a"] = feed()
    site[path] = feed(later)
    assert len(rss(url=urls, new_only=True)) == is_new


def test_a_dead_feed_is_reported_and_the_others_are_used(rss, site):
    site["/a"] = feed(entry("a"))
    alive, dead = rss(url=[f"{site.url}/gone", f"{site.url}/a"])
    assert alive["title"] == "a"
    assert dead.keys() == {*alive, "error"}
    assert f"{site.url}/gone answered HTTP 404" in dead["error"]
    assert [each.kind for each in rss.context.outcome.entries] == ["issue"]
    with pytest.raises(StepError, match=r"(?s)/gone answered.*/lost answered"):
        rss(url=[f"{site.url}/gone", f"{site.url}/lost"])


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer("<!DOCTYPE html><html><body>Hi</body></html>", type="text/xml"), "an HTML page, not a feed"),
        (Answer('<html><link rel="alternate" type="application/rss+xml" href="/f">'), r"feed is http.*/f$"),
        (Answer(b"\x89PNG\r\n\x1a\n\0\0\0\r", type="image/png"), r"binary file \(image/png\)"),
        (Answer({"error": "no"}), "not a valid JSON Feed"),
        (Answer("<urlset/>", type="text/xml"), "not an RSS, Atom or JSON feed"),
        (Answer('<rss version="2.0"><channel><tit', type="text/xml"), "broken feed"),
        (Answer(""), "is empty"),
        (Answer(__file__, type="text/plain"), "not an RSS"),
    ],
)
def test_what_is_not_a_feed_is_named(rss, site, answer, words):
    site["/"] = answer
    with pytest.raises(StepError, match=words):
        rss(url=site.url)


def test_a_character_that_xml_forbids_does_not_cost_the_feed(rss, site):
    site["/"] = "<rss><channel><item><title>Good &#55357;&#56832;news\x0b</title></item></channel></rss>"
    assert titles(rss(url=site.url)) == ["Good news"]


def test_entities_cannot_blow_a_feed_up(rss, site):
    doctype = f'<?xml version="1.0"?>\n<!DOCTYPE rss [\n<!ENTITY a "{"x" * 20_000}">\n]>\n'
    site["/"] = doctype + feed({"title": "MANY"}).body.replace("MANY", "&a;" * 2000)
    with pytest.raises(StepError, match="entities expand past the limit"):
        rss(url=site.url)


def test_the_model_picks_a_topics_feeds_from_the_catalogue(rss, site, configure, model):
    feeds = f'[rss.feeds]\nai = {{url = "/ai/new", about = "人工智能"}}\nsport = "{site.url}/sport"\n'
    configure(f'{ALLOW_LOOPBACK}[rss]\nrsshub = "{site.url}"\nrsshub_key = "k"\n{feeds}', model)
    site["/ai/new"], site["/sport"] = feed(entry("robots")), feed(entry("goal"))
    model.queue({"topic": "", "feeds": ["人工智能 (ai)"]}, {"topic": "", "feeds": []})
    assert titles(rss(topic="machine learning")) == ["robots"]
    assert site.hits[0].path == "/ai/new?key=k"
    assert "machine learning" in model.requests[0].text
    with pytest.raises(StepError, match="No feed in the catalogue covers 'knitting'"):
        rss(topic="knitting")
    assert titles(rss(topic="Sport")) == titles(rss(url="sport")) == ["goal"]
    assert len(model.requests) == 2


def test_the_bundled_catalogue_gives_urls():
    bundled = RssSettings()
    assert {httpx.URL(bundled.address(name)).scheme for name in bundled.catalogue()} == {"https"}


PIECES = [
    "<item>",
    "</item>",
    "<title>",
    "</title>",
    "<link>",
    "</link>",
    "<pubDate>",
    "</pubDate>",
    "http://[",
]
PIECES += [
    "<description>",
    "</description>",
    "&#0;",
    "&#xD800;",
    "&#99999999999;",
    "<![CDATA[",
    "]]>",
    "0001-01-01",
]
values = st.none() | st.integers() | st.text() | st.lists(st.integers(), max_size=1)
fields = st.sampled_from(["id", "title", "url", "summary", "content_html", "date_published"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map(lambda parts: "<rss><item>" + "".join(parts))
    | st.lists(st.dictionaries(fields, values), max_size=2).map(lambda items: json.dumps({"items": items}))
)
def test_any_document_gives_entries_or_a_clear_error(text):
    with suppress(StepError):
        for item in parse_feed(Fetched("http://feed.example/", 200, httpx.Headers(), text.encode())):
            assert item.link == "" or item.link.startswith("http")
            assert item.story and json.dumps(item.shown())
