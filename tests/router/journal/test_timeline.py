from switchboard.common.protocol import events as e
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.journal.timeline import timeline
from switchboard.router.journal.views import summary
from switchboard.router.run.state import Run

DAY = 86_400


def folded(steps, *timed):
    """`steps` gives each one's dependencies, and `timed` is pairs of a time and an event."""
    run = Run("run")
    planned = e.Planned([Step(id=id, agent="shell", after=after) for id, after in steps.items()])
    for seq, (time, event) in enumerate([(0, e.Accepted(RunSpec())), (0, planned), *timed], 1):
        run.fold(event, seq, 1000 + time)
    return run


def ran(id, start, end, outcome=e.Completed):
    return (start, e.Started(id, {}, 1, "read", "shell", "")), (end, outcome(id))


def test_the_time_until_a_retry_and_a_wait_for_a_person_do_not_count():
    run = folded(
        {"a": []},
        *ran("a", 0, 2, e.Failed),
        (2, e.Finished("failed")),
        (DAY, e.Reopened(RunSpec())),
        (DAY, e.Reset("person", ["a"])),
        (DAY + 1, e.Waiting("a", {}, "", "approval", "read")),
        (DAY + 1, e.Paused()),
        (2 * DAY, e.Approved("a")),
        *ran("a", 2 * DAY, 2 * DAY + 4),
        (2 * DAY + 4, e.Finished("succeeded")),
    )
    assert summary(run)["seconds"] == 7
    assert timeline(run, 9 * DAY) == {
        "seconds": 7,
        "bars": {"a": {"start": 3, "seconds": 4, "critical": True}},
    }


def test_the_critical_path_leads_through_a_skipped_step():
    run = folded(
        {"slow": [], "quick": [], "skipped": ["slow"], "last": ["skipped", "quick"]},
        *ran("quick", 0, 1),
        *ran("slow", 0, 9),
        (9, e.Skipped("skipped", cause="when")),
        *ran("last", 9, 10),
    )
    bars = timeline(run, 1010)["bars"]
    assert {id: bar["critical"] for id, bar in bars.items()} == {"slow": True, "quick": False, "last": True}
