import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard import StepError
from switchboard.agents.rss import agent
from switchboard.agents.rss.catalogue import RssSettings
from switchboard.agents.rss.feed import parse_feed
from switchboard.agents.rss.stories import merge
from switchboard.agents.shared.fetch import Fetched
from tests.website import ALLOW_LOOPBACK, DATA, Answer, Steps, feed

pytest_plugins = ["tests.website"]
# What version 0.1 stored for the feed in the test of these marks, less its last entry.
FIRST_MARKS = """
07e8ac4b108adc30e6945c7b 0a7bd05f7cb0ac704dca189c 1d1bd215eb7a1b952cf42aad 222e153f68ead5b56a1872d4
46c7f3dadfa4fbefda7d8973 4ab815cd11b874f9a3ee5c70 5a7652c6fb44aec2d476e029 67b39ce3cad2d1c2d88ceeec
7b5e4176ce0adeffdd426269 7cc2248e3a0bc743bb9e9fd4 7d7b211391bd2e0097fee249 9562ef75b7229bc79b646cc0
97a373dd3ceefe5ab3e8ceb3 9901b732a88c947249c56eb8 a105c5b9fb4544ba7316dd35 b3c79b08cfc396c9295542f7
ca96d9f38bde80955ce0b530 eee464ef3d77d68d564e528d f1a6ce153631a6ad7766a265
"""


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


def test_dates_are_true_or_null_whichever_tag_holds_them(rss, site):
    stated = ["Sun, 05 Sep 2021 15:00:00 GMT+7", "5 Sep 2021 15:00 CEST", "2021/09/05 15:00:00", "01/02/2024"]
    true = ["2021-09-05T08:00:00Z", "2021-09-05T13:00:00Z", "2021-09-05T15:00:00Z", None]
    site["/rss"] = feed(*(entry(date, pubDate=date) for date in stated))
    entries = "".join(f"<entry><title>{date}</title><updated>{date}</updated></entry>" for date in stated)
    site["/atom"] = f'<feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>'
    site["/json"] = {"items": [{"title": date, "date_published": date} for date in stated]}
    for path, field in [("rss", "published"), ("atom", "updated"), ("json", "published")]:
        assert [each.get(field) for each in rss(url=f"{site.url}/{path}")] == true


def test_a_feeds_language_settles_its_zone(rss, site):
    body = feed(entry("a", pubDate="5 Jan 2021 15:00 CST")).body
    site["/"] = body.replace("<channel>", "<channel><language>zh-CN</language>")
    assert rss(url=site.url)[0]["published"] == "2021-01-05T07:00:00Z"


@pytest.mark.parametrize("days", [range(1, 26), range(25, 0, -1), [day * 7 % 25 + 1 for day in range(25)]])
def test_the_limit_keeps_the_newest_in_the_feeds_order(rss, site, days):
    site["/"] = feed(*(entry(str(day), day) for day in days))
    assert titles(rss(url=site.url)) == [str(day) for day in days if day > 5]
    assert titles(rss(url=site.url, new_only=True)) == [str(day) for day in days if day > 5]
    assert titles(rss(url=site.url, new_only=True)) == [str(day) for day in days if day <= 5]


def test_among_equal_dates_the_limit_keeps_the_end_where_the_feed_grows(rss, site):
    site["/"] = feed(entry("a", 1), entry("b", 2), entry("c", 2))
    assert titles(rss(url=site.url, limit=1)) == ["c"]


def alerts(*ids):
    return feed(*(entry("Alert", guid=id, description=f"about {id}") for id in ids))


def summaries(entries):
    return [each["summary"].removeprefix("about ") for each in entries]


def test_entries_with_their_own_guids_stay_apart_and_each_is_new_once(rss, site):
    site["/"] = alerts("1", "2", "3", "3")
    assert summaries(rss(url=site.url)) == ["1", "2", "3"]
    assert summaries(rss(url=site.url, new_only=True, limit=2)) == ["1", "2"]
    site["/"] = alerts("4", "1", "2", "3")
    assert summaries(rss(url=site.url, new_only=True)) == ["4", "3"]
    assert rss(url=site.url, new_only=True) == []


@pytest.mark.parametrize("tag", ["guid", "description"])
def test_one_difference_keeps_entries_apart(rss, site, tag):
    site["/"] = feed(entry("Alert", **{tag: "1"}))
    assert len(rss(url=site.url, new_only=True)) == 1
    site["/"] = feed(*(entry("Alert", **{tag: text}) for text in "213"))
    assert [len(rss(url=site.url, new_only=True)) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize(("first", "second"), [("123", "3"), ("3", "123"), ("123", "321"), ("123", "xyz")])
def test_two_feeds_that_carry_such_entries_give_each_once(rss, site, first, second):
    site["/a"], site["/b"] = alerts(*first), alerts(*second)
    assert sorted(summaries(rss(url=[f"{site.url}/a", f"{site.url}/b"]))) == ["1", "2", "3"]


def test_marks_that_the_first_version_stored_still_count():
    stored = set(FIRST_MARKS.split())
    for id in ("then", "made up anew"):
        body = feed(
            entry("10<sup>6</sup> litres"),
            {"description": "<ol><li>H<sub>2</sub>O</li></ol><table><tr><td>1</td><td>2</td></tr></table>"},
            entry("zone", guid=id, pubDate="Sun, 05 Sep 2021 15:00:00 CEST"),
            entry("slashes", guid=f"{id} too", pubDate="2021/09/05 15:00:00"),
            *(entry("twin", guid=guid) for guid in "12"),
            entry("later"),
        ).body
        url = "http://feed.example/"
        stories = merge({url: parse_feed(Fetched(url, 200, httpx2.Headers(), body.encode()))})
        unseen = {key for story in stories for key in story.marks() + story.former} - stored
        assert [story.item.title for story in stories if story.is_new(unseen)] == ["later"]


def test_an_exponent_stays_apart(rss, site):
    site["/"] = feed(entry("10<sup>6</sup> litres", description="<p>of H<sub>2</sub>O</p>"))
    [got] = rss(url=site.url)
    assert (got["title"], got["summary"]) == ("10^6 litres", "of H_2O")


def test_a_feed_that_stops_midway_does_not_pass_for_whole(rss, site):
    site["/"] = feed(entry("a"), entry("b", description="Do not deploy")).body.partition(" not")[0]
    with pytest.raises(StepError, match="stops before its end"):
        rss(url=site.url)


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


def test_a_route_needs_an_rsshub_of_the_users(rss):
    with pytest.raises(StepError, match=r"RSSHub route. Set \[rss\] rsshub"):
        rss(url="/github/issue/dora-rs/dora")


def test_the_bundled_catalogue_needs_no_rsshub():
    bundled = RssSettings()
    assert {httpx2.URL(bundled.address(name)).scheme for name in bundled.catalogue()} == {"https"}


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
    st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map(
        lambda parts: f"<rss><item>{''.join(parts)}</rss>"
    )
    | st.lists(st.dictionaries(fields, values), max_size=2).map(lambda items: json.dumps({"items": items}))
)
def test_any_document_gives_entries_or_a_clear_error(text):
    with suppress(StepError):
        for item in parse_feed(Fetched("http://feed.example/", 200, httpx2.Headers(), text.encode())):
            assert item.link == "" or item.link.startswith("http")
            assert item.story and json.dumps(item.shown())


def test_a_description_in_plain_text_keeps_its_comparisons(rss, site):
    item = "<item><title>a</title><description>if x&lt;y and y&gt;z</description></item>"
    site["/"] = Answer(f'<rss version="2.0"><channel>{item}</channel></rss>', type="application/xml")
    assert [each["summary"] for each in rss(url=site.url)] == ["if x<y and y>z"]
