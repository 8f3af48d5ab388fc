from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.llm import count_tokens, first_part, fit_together

seeded = settings(derandomize=True, deadline=None, database=None)
texts = st.builds(str.__mul__, st.text("ab Z1\n字", max_size=8), st.integers(0, 200))


@seeded
@given(st.lists(texts, max_size=6), st.integers(200, 3000))
def test_texts_fit_together_and_are_cut_only_if_they_must_be(texts, tokens):
    fitted = fit_together(texts, tokens)
    assert sum(map(count_tokens, fitted)) <= tokens
    assert (fitted == texts) == (sum(map(count_tokens, texts)) <= tokens)


def test_a_short_text_stays_whole_and_the_long_ones_share_by_weight():
    light, short, heavy = fit_together(["1" * 9000, "short", "2" * 9000], 1000, [1, 1, 3])
    assert short == "short" and 2.5 < count_tokens(heavy) / count_tokens(light) < 3.5


@seeded
@given(texts, st.integers(3, 500))
def test_parts_fit_and_add_up_to_the_text(text, tokens):
    while text:
        part = first_part(text, tokens)
        assert part and text.startswith(part) and count_tokens(part) <= tokens
        text = text[len(part) :]
