import pytest

from switchboard.common.values.origins import about_pasted_text, origin_of


@pytest.mark.parametrize(
    ("request_", "origin", "expected"),
    [
        ("Read notes.md and summarize it", "notes.md", "Read the text above and summarize it"),
        ('Shorten "my notes.md".', "my notes.md", "Shorten the text above."),
        ("What is on https://example.com/a?", "https://example.com/a", "What is on the text above?"),
        (
            "Does a.md mention data.md or a.md.bak?",
            "a.md",
            "Does the text above mention data.md or a.md.bak?",
        ),
        ("Which docs are in docs", "docs", "Which docs are in docs"),
        ("List it. Be brief.", ".", "List it. Be brief."),
        ("Say hello", "", "Say hello"),
    ],
)
def test_a_request_speaks_of_the_pasted_text_where_it_named_the_file(request_, origin, expected):
    assert about_pasted_text(request_, origin) == expected


@pytest.mark.parametrize("input", ["a.md", None, {"path": ["a.md"]}, {"path": "a" * 1000}, {"query": "a.md"}])
def test_an_input_with_no_short_path_or_url_has_no_origin(input):
    assert origin_of(input) == ""
