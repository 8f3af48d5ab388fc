import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.errors import InputError
from switchboard.nodes.dataflow import yamledit
from switchboard.nodes.dataflow.sources import nodes_for
from switchboard.nodes.dataflow.wiring import RESTART, Dataflow, agent_node, bundled_file

BUNDLED = bundled_file().read_text()
BY_HAND = """\
# 我的团队 🙂
nodes:
- id: router   # the hub
  path: switchboard-node
  args: router
  inputs: {query: client/query}
  outputs: [init, reply, workflow_status]  # café

# mine
- id: client
  path: switchboard-node
  build: |
    echo one
  outputs:
  - query
  # the end
"""


@pytest.mark.parametrize("text", [BUNDLED, BY_HAND])
def test_an_added_agent_is_fully_wired_and_removing_it_restores_the_text(text):
    dataflow = Dataflow(text)
    dataflow.add(agent_node("no", "my agents/天气.py", build="one\ntwo"))
    dataflow.check()
    assert yaml.safe_load(dataflow.text)["nodes"][-1] == agent_node(
        "no", "my agents/天气.py", build="one\ntwo"
    )
    assert all(line in dataflow.text for line in text.splitlines() if line.lstrip().startswith("#"))
    dataflow.remove("no")
    assert dataflow.text == text


def test_removing_an_agent_keeps_the_users_comments_and_drops_its_description():
    dataflow = Dataflow(BUNDLED.replace("  # Reads feeds.\n", "  # Ask me first.\n"))
    dataflow.remove("rss")
    dataflow.remove("shell")
    assert "# Ask me first." in dataflow.text
    assert not any(word in dataflow.text for word in ("rss", "shell", "Runs commands"))
    dataflow.check()


def test_every_bundled_node_restarts_as_an_added_one_does():
    assert all(node.items() >= RESTART.items() for node in Dataflow(BUNDLED).nodes.values())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saving_keeps_the_encoding_and_line_ends(tmp_path, encoding):
    original = BY_HAND.replace("\n", "\r\n").encode(encoding)
    (tmp_path / "dataflow.yml").write_bytes(original)
    for edit in (lambda flow: flow.add(agent_node("a", "a.py")), lambda flow: flow.remove("a")):
        edit(dataflow := Dataflow.of(tmp_path))
        dataflow.save(tmp_path)
    assert (tmp_path / "dataflow.yml").read_bytes() == original


def test_a_client_that_cannot_reach_the_router_is_refused():
    line = "query: {source: client/query, queue_size: 10000, queue_policy: backpressure}"
    with pytest.raises(InputError) as caught:
        Dataflow(BUNDLED.replace(f"      {line}\n", "")).check()
    assert line in str(caught.value)


def test_missing_lines_are_printed_as_yaml():
    line = "register_rss: rss/register_rss"
    with pytest.raises(InputError) as error:
        Dataflow(BUNDLED.replace(f"      {line}\n", "").replace("      - rss\n", "")).check()
    assert str(error.value).endswith(f"add to the node 'router':\ninputs:\n  {line}\noutputs:\n  - rss")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "dataflow.yml:1: a dataflow needs"),
        ("nodes:\n- id: a\n- id: a\n", "dataflow.yml:3: each node needs"),
        ("nodes:\n- id: router\n  inputs: [a]\n", "dataflow.yml:3: `inputs` must be a mapping"),
        ("nodes:\n- id: [\n", "dataflow.yml:3:"),
    ],
)
def test_a_broken_dataflow_names_its_line(text, message):
    with pytest.raises(InputError, match=message):
        Dataflow(text)


@pytest.mark.parametrize(("id", "message"), [("shell", "already"), ("init", "already"), ("a b", "cannot be")])
def test_an_id_that_cannot_work_is_refused(id, message):
    with pytest.raises(InputError, match=message):
        Dataflow(BUNDLED).add(agent_node(id, "a.py"))


@pytest.mark.parametrize(
    ("name", "source", "id"),
    [
        ("a.py", 'agent = common.Agent("weather", "...")', "weather"),
        ("a.py", 'NAME = "weather"\nagent = Agent(description="...", id=NAME)', "weather"),
        ("a.py", 'node.send_output("register_upper", row)', "upper"),
        ("a.py", "raise SystemExit", "a"),
        ("a.yaml", "name: editor", "editor"),
    ],
)
def test_an_agents_id_is_read_from_its_file(tmp_path, name, source, id):
    (tmp_path / name).write_text(source)
    assert nodes_for(tmp_path / name, tmp_path)[0]["id"] == id


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("a中🙂 ,:#'\"[]{}-", max_size=5), min_size=2, max_size=5), st.booleans(), st.data())
def test_edits_change_exactly_one_entry(items, flow, data):
    text = yaml.safe_dump({"list": items, "z": 1}, default_flow_style=flow, allow_unicode=True)
    index = data.draw(st.integers(0, len(items) - 1))
    assert yaml.safe_load(yamledit.append(text, ("list",), items[:1])) == {"list": items + items[:1], "z": 1}
    rest = items[:index] + items[index + 1 :]
    assert yaml.safe_load(yamledit.delete(text, ("list", index))) == {"list": rest, "z": 1}
