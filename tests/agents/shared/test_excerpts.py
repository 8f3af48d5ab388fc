from switchboard.agents.react import agent
from switchboard.agents.shared.excerpts import upstream
from switchboard.agents.yaml.prompting import assignment
from tests.steps import Step


def context(folder, **results):
    return Step(agent, folder, aggregated=results).ctx


def test_a_short_result_is_shown_even_if_the_task_has_the_same_characters(tmp_path):
    assert "Result of step count\n5\n" in assignment("Is it over 50?", context(tmp_path, count=5), 1000)


def test_equal_and_empty_results_each_keep_their_step(tmp_path):
    text = "A text that two files both hold."
    shown = upstream("Compare.", context(tmp_path, a=text, b=text, c="ok", d="ok", e=[]))
    assert list(shown.values()) == [text, "The same as step a.", "ok", "ok", "[]"]
