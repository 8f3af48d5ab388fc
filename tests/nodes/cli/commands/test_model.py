"""`model` and `doctor`, and each native API through a real dataflow."""

import tomllib

import pytest

from tests.providers import KEY, RESULT, SIGNATURE, MockProvider, Say, refusal

CONFIG = (
    '# Mine.\r\n[llm]\r\nurl = "http://127.0.0.1:1/v1"\r\nkey = "${OLD:-}"\r\ntimeout = 30  # patient\r\n'
)


@pytest.fixture
def mock(project):
    with MockProvider() as mock:
        mock.thinking = "Let me see. " * 200
        mock.rule = lambda seen: seen.limit and seen.limit < 1300 and Say(thinking="Hm", end="length")
        project.env |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), KEY)
        yield mock


def test_a_thinking_model_is_chosen_with_a_real_plan_and_passes_doctor(project, mock):
    project.up(["file_op"], observers=False)
    file = project.dir / "config.toml"
    file.write_bytes(CONFIG.encode())
    done = project.cli("model", "anthropic", "claude-opus-4-7", "--url", mock.url, "--reasoning", "high")
    assert done.returncode == 0 and "planned" in done.stdout and "earlier model's key" in done.stdout, (
        done.stderr
    )
    text = file.read_bytes().decode()
    assert (
        text.startswith("# Mine.\r\n") and "# patient\r\n" in text and text.count("\n") == text.count("\r\n")
    )
    chosen = {"provider": "anthropic", "model": "claude-opus-4-7", "url": mock.url, "reasoning": "high"}
    assert tomllib.loads(text)["llm"] == chosen | {"timeout": 30}
    assert [
        (KEY in str(seen.headers), seen.headers.get("x-switchboard-phase")) for seen in mock.requests
    ] == [
        (True, None),
        (True, "plan"),
    ]
    done = project.cli("doctor")
    assert done.returncode == 0 and "ok    model: claude-opus-4-7 at" in done.stdout

    for reply, words in ((refusal(401, "No."), "needs a key"), (Say("I like trains."), "could not plan")):
        mock.rule = lambda seen, reply=reply: reply
        done = project.cli("model", mock.url, "other")
        assert done.returncode == 1 and words in done.stderr and file.read_bytes().decode() == text


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["antropic", "c"], "Did you mean 'anthropic'"),
        (["embedded", "--url", "http://127.0.0.1:1"], "only with a provider"),
        (["http://127.0.0.1:1", "--key-variable", "sk-made-up"], "Put the key itself in .env"),
    ],
)
def test_a_mistake_changes_nothing(project, args, words):
    done = project.cli("model", *args)
    assert done.returncode == 2 and words in done.stderr and not (project.dir / "config.toml").exists()


def test_a_key_written_in_the_file_is_never_dropped(project):
    project.write("config.toml", f'llm = {{url = "http://127.0.0.1:1", key = "{KEY}"}}')
    assert "would be lost" in project.cli("model", "embedded").stderr


def test_each_native_api_plans_and_runs_a_tool_loop_with_names_in_any_script(project, mock):
    rest = "command: cat w.txt, risk: read, parameters: {city: Where}"
    skills = f"[{{name: 天气, {rest}}}, {{name: 删除, {rest}}}]"
    project.write("w.txt", RESULT)
    project.write("team/seer.yaml", f"name: seer\nskills: {skills}")
    project.wire(["file_op"], observers=False)
    assert project.cli("add", "team").returncode == 0
    project.start()
    for provider, name in (
        ("openai", "gpt-5.2"),
        ("anthropic", "claude-opus-4-7"),
        ("gemini", "gemini-3.5-flash"),
    ):
        project.write(
            "config.toml", f'llm = {{provider = "{provider}", model = "{name}", url = "{mock.url}"}}'
        )
        assert "a.txt" in project.run("Read a.txt", plan_only=True)["answer"]
        run = project.run([{"id": "job", "agent": "seer", "prompt": "Weather?"}])
        assert run["answer"] == f"It is {RESULT}.", run["error"]
        assert SIGNATURE in mock.requests[-1].text and len(mock.requests[-1].tools) == 2
        assert run["usage"]["cost"] > 0 and KEY not in project.log


def test_checks_fail_for_what_would_not_work(project, mock):
    def configure(text):
        project.write("config.toml", f'[llm]\nurl = "{mock.url}?key=in-query-1"\nretries = 0\n{text}')

    project.up(["file_op"], observers=False)
    configure('model = "m"\n[Router]\nmodel = "x"')
    mock.rule = lambda seen: Say("")
    done = project.cli("doctor")
    assert done.returncode == 1 and "FAIL  configuration: no node is named after [Router]" in done.stdout
    assert "empty reply" in done.stdout and "in-query-1" not in done.stdout

    for down_in in ((None, "plan"), ("plan",)):
        configure('model = "bad"\nfallback = ["m"]')
        mock.rule = lambda seen, phases=down_in: (
            seen.body["model"] == "bad"
            and seen.headers.get("x-switchboard-phase") in phases
            and refusal(503, f"Down at {seen.path}")
        )
        done = project.cli("model")
        assert done.returncode == 1 and "Down at" in done.stderr and "in-query-1" not in done.stderr
    assert "its fallback m planned" in done.stderr and "in-query-1" not in project.log


def test_a_left_out_temperature_is_said_plainly_and_a_cut_call_is_marked(project, mock):
    project.up(["react"], observers=False)
    choice = f'provider = "anthropic"\nmodel = "claude-sonnet-4-6"\nurl = "{mock.url}"\ntemperature = 0.2'
    project.write("config.toml", f"[llm]\n{choice}")
    done = project.cli("doctor")
    assert "takes no `temperature`" in done.stderr and "UserWarning" not in done.stderr
    mock.rule = lambda seen: Say("Half a sen", end="length")
    run = project.run([{"id": "r", "agent": "react", "input": {"task": "hi", "rounds": 0}}])
    assert "cut by a token limit" in project.cli("show", run["id"], "--calls").stdout
