from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.nodes.client.workbench.markdown import to_html

TAGS = {"p", "a", "em", "strong", "s", "code", "pre", "br", "hr", "ul", "ol", "li", "blockquote"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "h1", "h2", "h3", "h4", "h5", "h6"}
ATTRIBUTES = {"href", "title", "target", "rel", "align", "start", "class"}
PIECES = [
    *["<script>", "<img src=x onerror=y>", "<", ">", '"', "'", "&#106;", "\\", "\n", "\n\n", " ", "a"],
    *["[", "![", "](", ")", "]: ", "]", "*", "`", "```", "# ", "- ", "1. ", "> ", "|a|\n|-:|\n"],
    *["javascript:x", "JAVASCRIPT:x", "data:image/png;base64,AA", "https://example.org/", "//example.org"],
]


def elements(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def test_renders_emphasis_lists_code_and_tables():
    html = to_html("**bold** 你好\n\n- one\n\n```\na < b\n```\n\n|n|\n|-:|\n|1|")
    for part in ("<strong>bold</strong> 你好", "<li>one</li>", "a &lt; b", '<td align="right">1</td>'):
        assert part in html


def test_markup_is_shown_as_text():
    assert to_html("<b onclick=x>hi</b>") == "<p>&lt;b onclick=x&gt;hi&lt;/b&gt;</p>\n"


@pytest.mark.parametrize(
    "text", ["![cat](https://example.org/c)", "[![cat](https://x.org)](https://example.org/c)"]
)
def test_an_image_becomes_one_link(text):
    html = to_html(text)
    assert [(tag, found.get("href")) for tag, found in elements(html)] == [
        ("p", None),
        ("a", "https://example.org/c"),
    ]
    assert "[image: cat]" in html


@pytest.mark.parametrize(
    "address", ["javascript:alert(1)", "data:text/html,x", "#token=x", "/api/runs", "file:///x"]
)
def test_only_web_and_mail_addresses_are_links(address):
    assert to_html(f"[x]({address})") == f"<p>[x]({address})</p>\n"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_text_gives_an_element_that_runs_or_loads(text):
    for tag, attributes in elements(to_html(text)):
        assert tag in TAGS and attributes.keys() <= ATTRIBUTES
        if tag == "a":
            assert attributes["href"].startswith(("http://", "https://", "mailto:"))
            assert attributes["rel"] == "noopener noreferrer"
