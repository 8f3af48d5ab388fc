import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.documents.markup import fragment, html_text, tree_text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>6</sup> litres", "10^6 litres"),
        ("10<SUP>-6</SUP>, 2<sup>n + 1</sup>, 2<sup>3</sup>4", "10^-6, 2^(n + 1), 2^(3)4"),
        ("2<sup>2<sup>n</sup></sup>", "2^(2^n)"),
        ("H<sub>2</sub>O and 101<sub>2</sub>", "H_2O and 101_2"),
        ("1<sup>1</sup>/<sub>2</sub>", "1^1/_2"),
        ("the 21<sup>st</sup> Acme<sup>®</sup><sup></sup>", "the 21st Acme®"),
        ("in 1990<sup><a href='#a'>1</a></sup><a href='#b'><sup>2</sup></a>", "in 1990[1][2]"),
        ("in 1990<sup><a href='#a'>[1]</a></sup>", "in 1990[1]"),
        ("<del>10</del><ins>8</ins> <s>not </s>safe <strike><b>x</b></strike>", "~~10~~8 ~~not~~ safe ~~x~~"),
        ("<del><p>One</p><p>Two</p></del>", "~~One~~ ~~Two~~"),
        ("<b style='text-decoration: line-through'>9</b>5<i style='vertical-align:super'>2</i>", "~~9~~5^2"),
        ("He said <q>no</q>", "He said “no”"),
        ("<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>", "漢(kan)"),
        ("<ol start=3><li>a<li><p>b</p><li value=9>c</ol>", "3. a 4. b 9. c"),
        ("<input type=checkbox checked> a <input type=checkbox> b", "[x] a [ ] b"),
        ("<img alt=Logo><p>Works: <img alt=no></p>", "Works: [no]"),
        ("<table><tr><td>Linux<td><img alt=no></table>", "Linux | [no]"),
        ("<math><mfrac><mn>1</mn><msup><mn>10</mn><mn>6</mn></msup></mfrac></math>", "(1/(10^6))"),
        ("<table><caption>1</caption><tr><td>2<td><td>300</table>4", "1 2 | | 300 4"),
    ],
)
def test_markup_that_carries_meaning_shows_in_the_text(html, text):
    assert html_text(html) == text


def test_preformatted_text_keeps_its_lines():
    html = "<p>Run\n  this:</p><pre><code>if a:\n    <b>b</b>\nc\n</code></pre>Done"
    assert tree_text(fragment(html)) == "Run this:\nif a:\n    b\nc\nDone"


TAGS = ["sup", "sub", "del", "q", "ol", "li", "p", "pre", "td", "rt", "a href=#", "time", "b"]
PIECES = [*(f"<{tag}>" for tag in TAGS), *(f"</{tag.split()[0]}>" for tag in TAGS), " ", "x", "y", "<!-- -->"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)))
def test_no_markup_costs_a_word(pieces):
    letters = [letter for letter in html_text("".join(pieces)) if letter.isalpha()]
    assert letters == [piece for piece in pieces if piece.isalpha()]


@pytest.mark.parametrize("text", ["if x<y and y>z", "a<b and b>c", "Vec<T>", "i<n", "Ada <ada@example.com>"])
def test_a_less_than_sign_that_opens_no_tag_is_text(text):
    assert html_text(text) == text
    assert html_text(f"<p class=a>{text}<br><o:p></o:p><x-icon name='a'><img src=\"cut") == text
