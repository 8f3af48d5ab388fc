from switchboard.common.sdk.tracebacks import authors_traceback

KEY = "sk-made-up-0123456789abcdef"
AGENT = """
import os
from switchboard import Agent, StepError

agent = Agent("faulty", "Fails.")

def look_up():
    return {}[os.environ["VENDOR_API_KEY"]]

@agent.action
def crash():
    return look_up()

@agent.action
async def refuse():
    raise StepError("Not today.")

agent.serve()
"""


def test_a_failed_step_shows_its_authors_lines_and_no_secret(project):
    project.up(files=[project.write("faulty.py", AGENT)], observers=False, env={"VENDOR_API_KEY": KEY})
    pipeline = project.write("p.yaml", "steps:\n  - {id: a, agent: faulty, input: {op: crash}, retries: 1}")
    printed = project.cli("run", "--quiet", pipeline).stderr
    id = project.http.get("/api/runs").json()[0]["id"]
    over_http = project.settle(id)["steps"][0]["traceback"]
    for text in (printed, project.cli("show", id).stdout, over_http):
        assert 'faulty.py", line 12, in crash' in text and 'faulty.py", line 8, in look_up' in text
        assert "KeyError" in text and text.count('File "') == 2 and KEY not in text
    assert KEY not in str(project.events(id))
    assert project.run([{"agent": "faulty", "input": {"op": "refuse"}}])["steps"][0]["traceback"] is None


def test_a_deep_stack_and_a_long_message_are_cut_to_their_telling_parts():
    def descend(depth):
        if not depth:
            raise ValueError("x" * 1_000_000)
        descend(depth - 1)

    try:
        descend(500)
    except ValueError as failure:
        text = authors_traceback(failure)
    assert len(text) < 3000 and "in descend" in text and "ValueError: xxx" in text
