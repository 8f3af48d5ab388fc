import pytest

from switchboard.agents.web_search.page import extract

PROSE = "".join(
    f"<p>This is paragraph {number}, about the language and its syntax, and it goes on for a while.</p>"
    for number in range(6)
)


def text(inside="", outside="", frame="article", whole=False):
    html = f"<title>T</title><{frame}><h1>Install</h1>{PROSE}{inside}<p>That is all.</p></{frame}>{outside}"
    return extract("https://docs.example/", html, whole).text


@pytest.mark.parametrize("frame", ["article", "main"])
@pytest.mark.parametrize(
    "html",
    [
        '<figure class="highlight"><pre><code class="language-bash">kept words</code></pre></figure>',
        "<figure data-rehype-pretty-code-figure><pre><code><span>kept words</span></code></pre></figure>",
        "<figure><blockquote><p>kept words</p></blockquote></figure>",
        '<figure><img src="a.png"><figcaption class="caption">kept words</figcaption></figure>',
        "<figure><figcaption><p>kept words</p></figcaption></figure>",
        '<aside class="note">kept words</aside>',
        '<aside class="box box--warning"><p>These <a href="/a">are</a> the kept words of a note.</p></aside>',
        "<aside><p>kept words</p></aside>",
        '<pre><code><span class="token comment"># kept words</span>\nrun()</code></pre>',
        *(
            f'<{tag} id="{name}"><h2>Title</h2><p>kept words</p></{tag}>'
            for name in ("shared-memory", "related-objects", "cookies", "comments-syntax")
            for tag in ("section", "div")
        ),
        '<section id="comments"><h2>Comments<a href="#comments">¶</a></h2><p>kept words</p></section>',
        '<div role="tabpanel" hidden><p>kept words</p></div>',
    ],
)
def test_an_articles_own_content_stays_in_its_place(html, frame):
    got = text(html, frame=frame)
    assert got.count("kept words") == 1
    assert got.index("paragraph 5") < got.index("kept words") < got.index("That is all.")


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ('<section id="comments"><h2>2 comments</h2><p>other words</p></section>', ""),
        ('<aside class="related"><p><a href="/b">other words</a></p></aside>', ""),
        ('<div id="share-buttons"><p>other words</p></div>', ""),
        ("", '<aside class="note"><p>other words</p></aside>'),
        ("", '<section id="cookies"><h2>Cookies</h2><p>other words</p></section>'),
    ],
)
def test_what_surrounds_an_article_stays_out(inside, outside):
    assert text(inside, outside) == text()


@pytest.mark.parametrize("whole", [False, True])
def test_hidden_text_is_left_out(whole):
    got = text("<p hidden>other words</p><p>One <b hidden>other</b>two.</p>", whole=whole)
    assert "other" not in got and "One two." in got
