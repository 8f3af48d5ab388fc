import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.router.run.addresses import links_in, named_in, spelling, without_echoes


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("Read https://a.example/x.", "https://a.example/x"),
        ("See [it](https://a.example/x?y=1), then go", "https://a.example/x?y=1"),
        ("(at https://a.example/Go_(game)).", "https://a.example/Go_(game)"),
        ("请读https://a.example/天气。谢谢", "https://a.example/天气"),
        ("请读a.example/x然后总结", "https://a.example/x"),
        ("\ufeffWhat is on `a.example`?\r\n", "https://a.example/"),
        ("<http://a.example:81/>", "http://a.example:81"),
    ],
)
def test_an_address_is_found_as_people_write_it(text, address):
    assert spelling(address) in named_in(text)


def test_a_field_that_is_one_link_keeps_its_punctuation():
    assert links_in([{"url": "http://a.example/Inc.", "n": 1}]) == {"http://a.example/Inc."}


@pytest.mark.parametrize(
    "echo",
    [
        "http://a.example/find?q=Heat+pump",
        "http://a.example/heat%20pump%20prices",
        "http://a.example/#prices",
    ],
)
def test_a_link_made_of_the_query_is_an_echo(echo):
    hit = "http://b.example/heat-pump-prices?page=2"
    assert without_echoes({hit, echo}, "heat pump prices") == {hit}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["http://", "https://", *"()/?#. \n"]) | st.text(max_size=4)).map("".join))
def test_nothing_is_found_that_is_not_in_the_text(text):
    found = named_in(text)
    assert all(address in text for address in found)
    assert without_echoes(links_in(text), text) <= found
