from switchboard.nodes.cli.display.item_bar import ItemBar


def event(status, step, time, **data):
    return {"status": status, "step_id": step, "time": time, "data": data}


def test_cached_items_count_as_done_and_say_nothing_about_the_time_left():
    bar = ItemBar()
    bar.take(event("expanded", "each", 1) | {"output": list(range(10))})
    for number in range(1, 7):
        bar.take(event("completed", f"each.{number}", 2, cached=True))
    assert bar.text(60).endswith(" 6/10")
    bar.take(event("started", "each.7", 10))
    bar.take(event("failed", "each.7", 20, seconds=10, again=True))
    bar.take(event("completed", "each.7", 40, seconds=20))
    assert bar.text(60).endswith(" 7/10, 01:30 left")
    bar.take(event("completed", "each", 130))
    assert bar.text(60) == ""


def test_a_run_that_is_followed_from_the_middle_has_its_bar():
    bar = ItemBar()
    bar.resume(
        [{"id": id, "ended": ended} for id, ended in (("each", None), ("each.1", 5), ("each.2", None))]
    )
    bar.take(event("completed", "each.1", 5))
    assert bar.text(60).endswith(" 1/2")
