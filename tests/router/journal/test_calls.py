from contextlib import closing
from types import SimpleNamespace

import pytest

from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import pack
from switchboard.common.protocol.messages import ModelCall
from switchboard.common.protocol.plan import RunSpec
from switchboard.router.journal.writer import Journal
from switchboard.router.node.spending import keep_call
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run

SYSTEM = {"role": "system", "content": "Be brief. " * 1000}


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        yield journal


def begin(journal, id):
    scheduler = Scheduler(Run(id), SimpleNamespace(now=lambda: 1.0, record=journal.append))
    scheduler.accept(RunSpec(name=id), [])
    return scheduler


def ask(text):
    return pack(ModelCall(messages=[SYSTEM, {"role": "user", "content": text}], prompt_tokens=5), set())


def stored(journal):
    journal.commit()
    return "".join(part for (part,) in journal.query("SELECT part FROM call_parts"))


def test_a_prompt_that_many_calls_and_runs_share_is_stored_once(journal):
    for id in "one", "two":
        scheduler = begin(journal, id)
        for item in range(200):
            keep_call(journal, scheduler, ask(f"item {item}"), None, None)
    assert stored(journal).count(SYSTEM["content"]) == 1
    assert [call["messages"][0] for call in journal.calls("two")] == [SYSTEM] * 200


def test_a_call_that_is_sent_again_to_the_next_router_counts_once(journal):
    first, packed = begin(journal, "run"), ask("Hello")
    keep_call(journal, first, packed, "step", 1)
    journal.commit()
    second = Scheduler(journal.exact("run"), SimpleNamespace(now=lambda: 2.0, record=journal.append))
    keep_call(journal, second, packed, "step", 1)
    journal.commit()
    assert (len(journal.calls("run")), journal.run("run")["tokens"]) == (1, 5)


def test_prune_removes_the_content_that_no_other_run_has(journal):
    old, kept = begin(journal, "old"), begin(journal, "kept")
    keep_call(journal, old, ask("Forget me"), None, None)
    keep_call(journal, kept, ask("Keep me"), None, None)
    old.finish(e.Finished("succeeded"))
    journal.commit()
    journal.prune(before=2)
    assert "Forget me" not in stored(journal)
    assert journal.calls("kept")[0]["messages"] == [SYSTEM, {"role": "user", "content": "Keep me"}]
    kept.finish(e.Finished("succeeded"))
    journal.commit()
    journal.prune(before=2)
    assert stored(journal) == ""
