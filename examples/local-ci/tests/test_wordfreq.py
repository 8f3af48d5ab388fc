from wordfreq import most_frequent


def test_case_and_punctuation_do_not_count():
    assert most_frequent("Tea, tea and TEA.", 1) == [("tea", 3)]


def test_empty_text_has_no_words():
    assert most_frequent("") == []
