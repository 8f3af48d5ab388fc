import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from switchboard.nodes.client.chat.images import json_without_images, without_images
from switchboard.nodes.client.chat.wording import Content

PIECES = [
    "![a](u)",
    "![a]",
    "!",
    "[",
    "](u)",
    "[a]: u",
    "<img src=u>",
    "<IM",
    "G ",
    "<",
    "<div>",
    "`",
    "```",
    "~~~",
]
PIECES += ["<p style=u>", "<p style", "=u>"]
PIECES += ["\n", "\n\n", "\r", "    ", "> ", "- ", "|", "\n-|-\n", "\\", "x", " "]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
seeded = settings(derandomize=True, max_examples=400, deadline=None)
READERS = [MarkdownIt("js-default", {"html": html}) for html in (False, True)]


def loads(text):
    loader = re.compile(r"<img[\s/>]|<p style\s*=", re.IGNORECASE)
    return any(loader.search(reader.render(text)) for reader in READERS)


def streamed(*drafts, final):
    content = Content()
    pieces = [
        content.add(letter, restart=not index) for draft in drafts for index, letter in enumerate(draft)
    ]
    return "".join(pieces), "".join([*pieces, content.finish(final)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See ![a cat](http://h/c.png).", "See [image: a cat](http://h/c.png)."),
        ("![a][1]\n\n[1]: http://h", "[image: a][1]\n\n[1]: http://h"),
        ('<img src="http://h">', '&lt;img src="http://h">'),
        ("<td BACKGROUND =//h style=u>", "<td BACKGROUND &#61;//h style&#61;u>"),
    ],
)
def test_an_image_becomes_a_link(text, expected):
    assert without_images(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "```rust\nlet a = vec![f](1);\n```\n[docs](http://h)",
        "Set style=dark.",
        "Write `![alt](url)` or `<img src=x>`.",
        "- so:\n\n  ```html\n  <img src=x>\n  ```",
        "vec![1, 2] is a List<Integer>, and a < b! <http://h/a?b=c>",
    ],
)
def test_code_and_prose_stay_as_they_are(text):
    assert without_images(text) == text


def test_a_block_of_code_streams_on_past_what_looks_like_an_image():
    text = "```\nvec![1]\n<img src=x>\n```\nThat is all."
    assert streamed(text, final=text) == (text, text)


def test_a_draft_that_is_written_again_is_sent_once():
    assert streamed("The sum", "The sum is 4", final="The sum is 4.")[1] == "The sum is 4."


def test_a_withdrawn_draft_leaves_no_block_of_code_open():
    whole = streamed("```\nx = 1", final="No.")[1]
    assert whole == "```\nx = 1\n```\n\n---\n*The draft above is withdrawn.*\n\nNo."


@seeded
@given(texts)
def test_no_text_loads_an_image(text):
    assert not loads(without_images(text))
    as_json = json_without_images(json.dumps([text]))
    assert json.loads(as_json) == [text] and not loads(as_json)


@seeded
@given(texts)
def test_a_stream_gives_the_whole_answer_and_loads_nothing_on_the_way(text):
    text = text.lstrip()
    early, whole = streamed(text, final=text)
    assert whole == without_images(text) and not loads(early)


@seeded
@given(texts, texts, texts)
def test_nor_do_drafts_that_are_withdrawn(first, second, final):
    assert not loads(streamed(first, second, final=final)[1])
