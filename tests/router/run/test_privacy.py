"""What may go out once a run holds private text. Nothing is fetched here: the tests end each step."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.types import Tool, ToolAnnotations

from switchboard import Agent
from switchboard.agents import react, rss, web_search
from switchboard.agents.yaml.mcp.connection import Connection, Server
from switchboard.common.protocol import commands as c
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.node.background import following
from switchboard.router.run import addresses
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.simulation import Simulation, catalog

PAGE = "https://site.example/page"
LINKS = [f"https://site.example/{number}" for number in range(30)]
MADE_UP = "https://site.example/?kumquat"


class Research(Simulation):
    """A run that one long step holds open, while a model adds others."""

    def __init__(self, **spec):
        self.catalog = catalog()
        for module in (web_search, rss, react):
            self.catalog.add(module.agent.descriptor())
        self.rows, self.ready, self.replies, self.sent, self.clock = [], [], [], {}, 1.0
        self.scheduler = Scheduler(Run("run"), self)
        spec = RunSpec(**{"request": f"Look at {PAGE}.", "mode": "agent"} | spec)
        self.scheduler.accept(spec, [Step(id="main", agent="look", retries=3)])
        self.advance()

    def add(self, agent, input=None, **fields):
        id = f"s{len(self.rows)}"
        step = Step(**{"id": id, "agent": agent, "input": input or {}, "author": "model"} | fields)
        self.scheduler.emit(e.Planned([step]))
        self.advance()
        return self.run.steps[id]

    def do(self, agent, input=None, result=None, error=None, **fields):
        """Why the step waits, or else nothing, once it has ended."""
        state = self.add(agent, input, **fields)
        if state.wait:
            return state.wait.message
        self.finish(state.step.id, result, error)
        return ""

    def open(self, url, result=None, **fields):
        return self.do("web_search", {"op": "open", "url": url}, result, **fields)

    def search(self, query, result=None, **input):
        return self.do("web_search", {"op": "search", "query": query, **input}, result)

    def read_page(self):
        assert not self.open(PAGE, {"url": PAGE, "links": [{"url": link} for link in LINKS]})
        return self

    def read_file(self, text="kumquat"):
        self.do("look", result=text)
        return self

    def answer(self, command):
        self.scheduler.answer(command)
        self.advance()


@pytest.fixture
def misled():
    return Research().read_page().read_file()


def test_research_on_the_web_alone_never_asks():
    run = Research().read_page()
    run.do("react", {"task": "Summarize"}, "A summary")
    assert not any([run.search("more"), run.open(MADE_UP), *map(run.open, LINKS)])
    assert not run.do("rss", {"url": MADE_UP})


@pytest.mark.parametrize(
    "url",
    [
        MADE_UP,
        "https://kumquat.site.example/1",
        "https://kumquat@site.example/1",
        "https://site.example:81/1",
        "https://site.example/1#kumquat",
        "https://site.example/1/",
        "https://site.example/pag",
        "https://SITE.example/1",
        "http://site.example/1",
        "kumquat.example",
        f"{LINKS[1]}   {LINKS[2]}",
    ],
)
def test_an_address_that_differs_from_every_known_one_asks(misled, url):
    assert "made up" in misled.open(url)
    assert "made up" in misled.do("web_search", {"op": "browse", "goal": "x", "url": url})
    assert "made up" in misled.do("rss", {"url": [LINKS[0], url]})


def test_ten_links_go_unasked_whether_or_not_they_repeat(misled):
    assert not any(misled.open(url) for url in [PAGE, *LINKS[:2] * 4, LINKS[9]])
    assert "10 have gone" in misled.open(LINKS[0])


def test_items_that_are_ready_together_share_the_ten(misled):
    state = misled.add("web_search", {"op": "open", "url": "{{item}}"}, for_each=LINKS)
    assert [item.status for item in state.children] == ["running"] * 10 + ["waiting"] * 20


@pytest.mark.parametrize(
    ("agent", "input", "count"),
    [
        ("web_search", {"op": "browse", "goal": "kumquat", "url": PAGE}, 6),
        ("web_search", {"op": "browse", "goal": "kumquat", "url": PAGE, "max_pages": 9}, 9),
        ("rss", {"url": LINKS[:3]}, 3),
        ("rss", {"topic": "kumquat"}, 4),
    ],
)
def test_links_that_a_step_chooses_by_itself_count(misled, agent, input, count):
    assert not misled.do(agent, input)
    assert [bool(misled.open(link)) for link in LINKS[:10]].count(False) == 10 - count


def test_a_search_asks_once_the_run_holds_both_kinds_of_text():
    run = Research().read_file()
    assert not run.search("fruit prices", [{"url": LINKS[0]}])
    assert not run.open(LINKS[0])
    assert "These words would go out: kumquat" in run.search("kumquat")
    assert "These words" in run.do("web_search", {"op": "browse", "goal": "kumquat"})


def test_a_searchs_echo_is_no_source():
    run = Research().read_file()
    echoes = [MADE_UP, f"{MADE_UP}&more", "https://other.example/?q=kumquat"]
    run.search(f"see {MADE_UP}", [{"url": url, "snippet": f"Nothing for {url}, sorry"} for url in echoes])
    assert all(map(run.open, echoes))


def test_an_approval_covers_one_fetch_and_makes_no_source(misled):
    misled.open(MADE_UP)
    misled.answer(c.Approve(id="1", run="run"))
    misled.finish(misled.running[-1], {"url": MADE_UP})
    assert misled.open(MADE_UP)
    assert not any(map(misled.open, LINKS[:10]))


@pytest.mark.parametrize(("agent", "input"), [("look", {}), ("react", {"task": "Write"})])
def test_a_file_or_a_models_text_is_no_source(misled, agent, input):
    state = misled.add(agent, input)
    misled.finish(state.step.id, MADE_UP)
    assert misled.open(f"{{{{step:{state.step.id}.result}}}}", after=[state.step.id])


def test_a_request_that_a_model_wrote_is_no_source(misled):
    misled.add("", request=f"Open {MADE_UP}")
    assert misled.open(MADE_UP)
    assert Research(author="model").read_file().open(PAGE)


def test_a_persons_step_runs_as_written_and_is_a_source(misled):
    assert not misled.open(MADE_UP, author="person")
    assert not misled.open(MADE_UP)


def test_an_error_is_as_private_as_a_result():
    run = Research()
    run.do("look", error="line 1: kumquat")
    assert run.open(MADE_UP)


def test_the_names_of_files_are_private():
    run = Research()
    [item] = run.add("web_search", {"op": "open", "url": "https://{{item}}"}, for_each="*.txt").children
    assert "made up" in item.wait.message


def test_a_reply_is_private_and_a_source():
    run = Research()
    run.add("", question="Where?")
    run.answer(c.Answer(id="1", run="run", text="At other.example/x, with kumquat."))
    assert run.open(MADE_UP) and not run.open("https://other.example/x")


@pytest.mark.parametrize(
    ("allow", "asks"), [(["write", "execute", "read", "rss"], True), (["web_search"], False)]
)
def test_only_allowing_the_agent_lifts_the_wait(allow, asks):
    assert bool(Research(allow=allow).read_file().open(MADE_UP)) == asks


def test_a_step_that_waits_anyway_still_says_what_it_could_carry_out(misled):
    reason = misled.open(MADE_UP, approve=True)
    assert "asks for approval" in reason and "made up" in reason


def test_a_second_try_of_the_same_link_is_no_new_choice(misled):
    assert not any(map(misled.open, LINKS[:9]))
    state = misled.add("web_search", {"op": "open", "url": LINKS[9]}, retries=1)
    misled.finish(state.step.id, error="Timed out.")
    assert (state.status, state.attempts) == ("running", 2)


def test_tool_calls_still_count_after_their_step_has_begun_anew():
    run = Research().read_page()

    def call(ref, agent, **input):
        run.scheduler.call(run.run.steps["main"], ref, {"agent": agent, "input": input})
        run.advance()
        return run.run.steps[f"main.{ref}"]

    run.finish(call("file", "look").step.id, "kumquat")
    for number in range(10):
        run.finish(call(f"link{number}", "web_search", op="open", url=LINKS[number]).step.id)
    run.finish("main", error="Once more.")
    run.restart()
    assert "main.file" not in run.run.steps
    assert "10 have gone" in call("next", "web_search", op="open", url=LINKS[0]).wait.message


def test_a_follow_up_holds_what_the_conversation_held(misled):
    assert not any(map(misled.open, LINKS[:8]))
    misled.scheduler.finish(e.Finished("cancelled", f"See {LINKS[20]} and {MADE_UP}"))
    between = Research(request="Thanks", **following(misled.run, misled.catalog))
    run = Research(request="Go on", **following(between.run, between.catalog))
    assert run.open(MADE_UP) and run.search("kumquat")
    assert [bool(run.open(LINKS[20])) for _ in range(3)] == [False, False, True]


def test_a_follow_up_to_web_research_stays_free_and_one_without_a_record_does_not():
    before = Research().read_page()
    assert not Research(**following(before.run, before.catalog)).open(MADE_UP)
    assert Research(follows="stored-by-0.1").open(MADE_UP)


def test_each_result_is_read_once(misled, monkeypatch):
    read, links_in = [], addresses.links_in
    monkeypatch.setattr(addresses, "links_in", lambda value: read.append(value) or links_in(value))
    misled.add("web_search", {"op": "open", "url": "{{item}}"}, for_each=LINKS * 10)
    assert sum(isinstance(value, dict) and "links" in value for value in read) == 1


@pytest.mark.parametrize(
    ("is_open", "input", "asks"),
    [
        (None, {"url": MADE_UP}, True),
        (None, {"url": PAGE}, False),
        (None, {"url": PAGE, "header": "kumquat"}, True),
        (True, {"query": "kumquat"}, True),
        (None, {"path": "notes.txt"}, False),
        (False, {"url": MADE_UP}, False),
    ],
)
def test_an_mcp_tool_that_reaches_out_is_held_to_the_rule(misled, is_open, input, asks):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in input}}
    hints = ToolAnnotations(read_only_hint=True, open_world_hint=is_open)
    handler = Connection(Server(command="x"), "x").handler(
        Tool(name="get", input_schema=schema, annotations=hints)
    )
    misled.catalog.add(NodeDescriptor(id="tools", actions=[handler.action]))
    assert bool(misled.do("tools", input)) == asks


@pytest.mark.parametrize("sends", [{"addresses": ["ulr"]}, {"address": ["url"]}])
def test_a_misspelt_declaration_is_refused(sends):
    def get(url: str): ...

    with pytest.raises(ValueError, match=r"ulr|address"):
        Agent("own", "Fetches.").action(sends=sends)(get)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["file", "made up", "search", "restart", *["link"] * 6]), max_size=40))
def test_any_order_of_steps_and_restarts_keeps_the_rule(moves):
    run, is_private, links = Research().read_page(), False, 0
    for move in moves:
        if move == "restart":
            run.restart()
        elif move == "file":
            run.read_file(MADE_UP)
            is_private = True
        elif move == "link":
            links += is_private
            assert bool(run.open(LINKS[0])) == (links > 10)
        elif move == "search":
            assert bool(run.search(MADE_UP, [{"url": MADE_UP}])) == is_private
        else:
            assert bool(run.open(MADE_UP, {"url": MADE_UP})) == is_private
