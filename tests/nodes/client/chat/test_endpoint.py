import base64
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from pydantic import BaseModel

from tests.pictures import picture
from tests.project import PATIENCE, TOY, Project, eventually
from tests.scripted_model import Reply, ScriptedModel, direct, plan, step

FETCHER = """
from switchboard import Agent

agent = Agent("web", "Fetches nothing, but says that it does.")

@agent.action(sends={"addresses": ["url"]}, result="public")
def fetch(url: str) -> str:
    return "a page"

agent.serve()
"""
ECHO = "steps:\n  - {{agent: toy, input: {{op: echo, value: '{}'}}}}\n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("chat")) as project:
        yield project.up([], [TOY, project.write("web.py", FETCHER)], model, observers=False), model


@pytest.fixture
def project(shared):
    return shared[0]


@pytest.fixture
def model(shared):
    shared[1].reset()
    return shared[1]


def app_with(project, token, **options):
    http = openai.DefaultHttpxClient(trust_env=False)
    options = {"timeout": PATIENCE} | options
    return openai.OpenAI(base_url=f"{project.url}/v1", api_key=token, http_client=http, **options)


@pytest.fixture
def app(project):
    with app_with(project, project.token) as app:
        yield app


@pytest.fixture
def weak_app(project):
    with app_with(project, project.launcher.api.endpoint()["mcp_token"]) as app:
        yield app


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def create(app, *texts, model="switchboard", **options):
    return app.chat.completions.create(model=model, **{"messages": said(*texts)} | options)


def text_of(reply):
    if isinstance(reply, openai.Stream):
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)
    return reply.choices[0].message.content


def runs(project, q):
    return project.http.get("/api/runs", params={"q": q}).json()


def looking(model, *answers):
    return model.on("plan", plan(step("toy.echo", value="seen"))).on("answer", *answers)


def test_the_openai_client_holds_a_streamed_conversation_of_three_turns(app, project, model):
    messages = [{"role": "system", "content": [{"type": "text", "text": "Be brief."}]}]
    for number, word in enumerate(["Oslo", "Lima", "Pune"]):
        gate = threading.Event()
        looking(model, Reply([f"The city is {word}, ", gate, "I think."]))
        messages.append({"role": "user", "content": f"City {number}?"})
        options = {"model": "switchboard", "messages": messages, "stream_options": {"include_usage": True}}
        before = model.prompt_tokens + model.completion_tokens
        with app.chat.completions.stream(**options) as stream:
            for event in stream:
                if event.type == "content.delta" and word in event.snapshot:
                    gate.set()
            reply = stream.get_final_completion()
        assert (text_of(reply), reply.choices[0].finish_reason) == (f"The city is {word}, I think.", "stop")
        assert reply.usage.total_tokens == model.prompt_tokens + model.completion_tokens - before
        messages.append({"role": "assistant", "content": text_of(reply)})
    prompt = model.calls("plan")[-1].text
    assert "Be brief." in prompt
    assert (
        "User: City 0?\nAnswer: The city is Oslo, I think.\nUser: City 1?\nAnswer: The city is Lima" in prompt
    )
    last, second, _ = runs(project, "City ")
    assert project.http.get(f"/api/runs/{last['id']}").json()["follows"] == second["id"]


def test_a_history_from_elsewhere_is_the_conversation(app, model):
    model.on("plan", direct("Blue."))
    reply = create(app, "I like blue", "Noted.", "My colour?", temperature=0, max_tokens=5)
    openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
    assert text_of(reply) == "Blue."
    assert "User: I like blue\nAnswer: Noted." in model.requests[0].text


def test_a_history_from_elsewhere_counts_as_private_and_vouches_for_no_address(app, model):
    url = "https://example.invalid/page"
    model.on("plan", plan(step("web.fetch", url=url))).on("answer", "Fetched.")
    assert "made up an address" in text_of(create(app, f"See {url}", f"I read a file. {url}", "Go on"))
    assert text_of(create(app, "Hello", "I read a file.", f"Fetch {url}")) == "Fetched."
    own = text_of(create(app, "Look it up"))
    assert text_of(create(app, "Look it up", own, "Once more")) == "Fetched."
    assert "made up an address" in text_of(create(app, "Look it up", f"{own} The pin is 1234.", "Once more"))


def test_the_token_that_cannot_approve_gains_no_power(weak_app, app, project, model, tmp_path):
    url = "https://example.invalid/page"
    model.on("plan", plan(step("web.fetch", url=url)))
    assert "waits for a person" in text_of(create(weak_app, "Hello", "I read a file.", f"Fetch {url}"))

    log = tmp_path / "log"
    project.write("note.yaml", f"steps:\n  - {{agent: toy, input: {{op: append, path: {log}, line: x}}}}\n")
    notice = text_of(create(weak_app, "go", model="note"))
    assert "needs approval" in notice
    with pytest.raises(openai.BadRequestError, match=r"did nothing.*waits for a person"):
        create(weak_app, "go", notice, "yes, approved", model="note")
    assert not log.exists()
    assert text_of(create(app, "go", model="note")) == "x"

    project.write("asks.yaml", "steps:\n  - question: Which one?\n")
    question = text_of(create(weak_app, "go", model="asks"))
    with pytest.raises(openai.BadRequestError, match=r"did nothing.*waits for a person"):
        create(weak_app, "go", question, "The red", model="asks")
    assert project.http.get("/api/runs", headers=weak_app.auth_headers).status_code == 401


@pytest.mark.parametrize("stream", [False, True])
def test_a_wait_is_reported_with_a_link_and_asking_again_gives_the_answer(
    app, project, model, tmp_path, stream
):
    log = tmp_path / "log"
    model.on("plan", plan(step("toy.append", path=str(log), line="x"))).on("answer", "Added.")
    notice = text_of(create(app, f"Add to {log}", stream=stream))
    [run] = runs(project, str(log))
    assert f"<{project.url}/#/runs/{run['id']}>" in notice and "not done" in notice
    assert project.token not in notice and not log.exists()
    project.http.post(f"/api/runs/{run['id']}/approve").raise_for_status()
    assert text_of(create(app, f"Add to {log}", stream=stream)) == "Added."
    assert log.read_text() == "x\n"


def test_the_next_message_answers_a_question(app, project):
    project.write(
        "order.yaml", "steps:\n  - {id: q, question: Which one?}\nanswer: 'You chose {{step:q.result}}'\n"
    )
    question = text_of(create(app, "Order", model="order"))
    assert question.startswith("Which one?")
    assert text_of(create(app, "Order", question, "red", model="order", stream=True)) == "You chose red"
    assert text_of(create(app, "Order", question, "red", model="order")) == "You chose red"
    with pytest.raises(openai.BadRequestError, match="no longer open"):
        create(app, "Order", question, "blue", model="order")
    assert len(runs(project, "order.yaml")) == 1


def test_a_chat_never_gets_what_another_with_the_same_words_has_read(app, model):
    def turn(system, *texts):
        return create(app, messages=[{"role": "system", "content": system}, *said(*texts)])

    def reads(system, value):
        model.on("plan", plan(step("toy.echo", value=value))).on("answer", "Read.")
        turn(system, "Read my file")

    def known_to(system):
        model.on("plan", direct("Yes."))
        turn(system, "Read my file", "Read.", "Is it long?")
        return re.findall(r"pin of (\w+)", model.requests[-1].text)

    reads("Serve Ada", "pin of Ada")
    reads("Serve Ada", "pin of Ada")
    reads("Serve Bo", "pin of Bo")
    assert set(known_to("Serve Ada")) == {"Ada"}
    assert not known_to("Serve Cy")
    reads("Serve Ada", "pin of Di")
    assert not known_to("Serve Ada")


def test_mistyped_parameters_do_not_run_a_pipeline_on_its_defaults(app, project):
    project.write("deploy.yaml", "params: {target: live}\n" + ECHO.format("{{param:target}}"))
    project.write("say.yaml", "params: {text: null, times: 1}\n" + ECHO.format("{{param:text}}"))
    for model, message, words in [
        ("deploy", '{"traget": "test"}', "Did you mean 'target'"),
        ("deploy", "{“target”: “test”}", "not valid JSON"),
        ("say", '{"text": "a", "tims": 2}', "Did you mean 'times'"),
    ]:
        with pytest.raises(openai.BadRequestError, match=words):
            create(app, message, model=model)
    assert text_of(create(app, '```json\n{"target": "test"}\n```', model="deploy")) == "test"
    assert text_of(create(app, '{"any": "data"}', model="say")) == '{"any": "data"}'


def test_each_pipeline_is_a_model_that_takes_the_message(app, project):
    project.write(
        "jobs/问候.yml", "params: {name: null, mark: '!'}\n" + ECHO.format("Hi {{param:name}}{{param:mark}}")
    )
    project.write("switchboard.yaml", "params: {target: staging}\n" + ECHO.format("{{param:target}}"))
    assert {"switchboard", "jobs/问候", "switchboard.yaml"} <= {each.id for each in app.models.list()}
    assert app.models.retrieve("jobs/问候").owned_by == "switchboard"
    assert text_of(create(app, "Ada {{run.id}}", model="jobs/问候")) == "Hi Ada {{run.id}}!"
    assert text_of(create(app, '{"name": "Bo", "mark": "?"}', model="jobs/问候", stream=True)) == "Hi Bo?"
    assert text_of(create(app, "go", model="switchboard.yaml")) == "staging"


def test_a_failed_run_is_an_error_that_is_not_retried(app, project, model):
    project.write("bad.yaml", "steps:\n  - {agent: toy, input: {op: fail}}\n")
    with pytest.raises(openai.BadRequestError, match="it broke") as raised:
        create(app, "go", model="bad")
    assert (raised.value.code, len(runs(project, "bad.yaml"))) == ("run_failed", 1)

    gate, chunks = threading.Event(), []
    looking(model, Reply(["All went well and ", gate, "so"], finish="length"))
    with pytest.raises(openai.APIError, match="The run failed"):
        for chunk in create(app, "Try", stream=True):
            chunks.append(chunk.choices[0])
            if chunk.choices[0].delta.content:
                gate.set()
    assert "withdrawn.*\n\nThe run failed" in "".join(choice.delta.content for choice in chunks)
    assert not any(choice.finish_reason for choice in chunks)


def test_a_draft_that_gives_way_to_more_steps_is_marked(app, model):
    gate, pieces = threading.Event(), []
    more = json.dumps({"steps": [step("toy.echo", value="more")]})
    looking(model, Reply(["Let me look once more. ", gate, f"\n{more}"]), "It is 4. ![x](http://h.invalid/4)")
    for chunk in create(app, "Count", stream=True):
        pieces.append(chunk.choices[0].delta.content or "")
        if pieces[-1]:
            gate.set()
    draft, answer = "".join(pieces).split("\n\n---\n*The draft above is withdrawn.*\n\n")
    assert "Let me look once more.".startswith(draft)
    assert answer == "It is 4. [image: x](http://h.invalid/4)"


def test_a_response_format_gives_json(app, model):
    class City(BaseModel):
        name: str

    looking(model, "It is Oslo.").on("shape", {"name": "![Oslo](x)"})
    reply = app.chat.completions.parse(model="switchboard", messages=said("Which?"), response_format=City)
    assert reply.choices[0].message.parsed == City(name="![Oslo](x)") and "![" not in text_of(reply)
    streamed = create(app, "Which?", stream=True, response_format={"type": "json_object"})
    assert json.loads(text_of(streamed)) == {"name": "![Oslo](x)"}


def showing(data, text="What is this?"):
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]


def test_a_picture_reaches_the_model_in_its_turn_and_in_the_next(weak_app, model):
    model.on("plan", direct("A red square."))
    asked = showing(picture())
    answer = text_of(create(weak_app, asked))
    create(weak_app, asked, answer, "Its size?")
    create(weak_app, asked, "Somebody else's answer.", "Its size?")
    create(weak_app, asked[1:])
    assert [request.text.count("data:image/") for request in model.requests] == [1, 1, 1, 1]


def test_a_pipeline_takes_files_and_a_file_in_an_answer_is_a_link(app, project):
    project.write("same.yaml", "params: {files: []}\n" + ECHO.format("{{param:files}}"))
    answer = text_of(create(app, showing(picture()), model="same"))
    [link] = re.findall(r"^- \[\w+\.png\]\((.*)\)$", answer)
    assert project.token not in link
    assert httpx.get(link, trust_env=False).content == picture()


def holding(project, name, tmp_path):
    steps = [
        {"op": "append", "path": str(tmp_path / "log"), "line": "x"},
        {"op": "hold", "path": str(tmp_path / "go")},
    ]
    stage = {"name": "all", "steps": [{"agent": "toy", "input": input} for input in steps]}
    project.write(f"{name}.yaml", json.dumps({"name": name, "stages": [stage]}))
    return tmp_path / "log", tmp_path / "go"


def test_a_long_run_keeps_its_stream_alive_and_outlasts_it(app, project, tmp_path):
    log, go = holding(project, "long", tmp_path)
    with app.chat.completions.with_streaming_response.create(
        model="long", messages=said("go"), stream=True
    ) as raw:
        assert next(line for line in raw.iter_lines() if line.startswith(":"))
    go.touch()
    assert project.settle(runs(project, "long")[0]["id"])["status"] == "succeeded"
    assert text_of(create(app, "go", model="long")) == str(go)
    assert log.read_text() == "x\n"
    create(app, "go", model="long")
    assert log.read_text() == "x\nx\n"


def test_a_clients_retries_do_the_work_once_even_across_a_restart(project, tmp_path):
    log, go = holding(project, "slow", tmp_path)
    with ThreadPoolExecutor() as threads, app_with(project, project.token, max_retries=30) as app:
        with pytest.raises(openai.APITimeoutError):
            create(app.with_options(timeout=0.3, max_retries=1), "go", model="slow")
        eventually(log.exists)
        project.kill("client")
        reply = threads.submit(create, app, "go", model="slow")
        go.touch()
        assert text_of(reply.result()) == str(go)
    assert (log.read_text(), len(runs(project, "slow"))) == ("x\n", 1)


def test_a_retry_repeats_a_delivered_request_unless_its_first_attempt_met_an_outage(app, project):
    project.write("again.yaml", ECHO.format("hello"))
    as_retry = {"model": "again", "extra_headers": {"x-stainless-retry-count": "1"}}
    first = create(app, "go", model="again")
    assert create(app, "go", **as_retry).id == first.id
    app.models.list()  # by its answer, the one before is on disk as delivered
    project.kill("client")
    second = create(app.with_options(max_retries=30), "go", **as_retry)
    assert second.id != first.id and create(app, "go", **as_retry).id == second.id


def test_equal_requests_at_once_each_get_a_run(app, project, tmp_path):
    log, go = holding(project, "twice", tmp_path)
    with (
        create(app, "go", model="twice", stream=True) as one,
        create(app, "go", model="twice", stream=True) as two,
    ):
        go.touch()
        assert text_of(one) == text_of(two)
    assert log.read_text() == "x\nx\n"


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"model": "switchbord"}, 404, "Did you mean 'switchboard'"),
        ({"model": "../outside"}, 404, "There is no model"),
        ({"messages": []}, 400, "messages: List should have at least 1"),
        ({"messages": said("a", "b")}, 400, "must be the user's"),
        ({"messages": said(" ")}, 400, "empty"),
        ({"messages": said([{"type": "input_audio"}])}, 400, r"messages\[0\].content\[0\].type"),
        ({"messages": said([{"type": "image_url", "image_url": {"url": "cat.png"}}])}, 400, "`data:` URL"),
        ({"messages": said([{"type": "file", "file": {"file_data": "data:;base64,*"}}])}, 400, "base64"),
        ({"n": 2}, 400, "one answer"),
        ({"tool_choice": "required"}, 400, "no tool of yours"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}},
            400,
            "not a JSON Schema",
        ),
    ],
)
def test_a_mistake_is_an_error_in_openais_shape(app, change, status, words):
    with pytest.raises(openai.APIStatusError, match=words) as raised:
        create(app, "Hi", **change)
    assert raised.value.status_code == status
    openai.types.ErrorObject.model_validate(raised.value.body)


def test_a_wrong_key_and_another_call_are_refused_in_that_shape(app, project):
    with app_with(project, "wrong") as stranger, pytest.raises(openai.AuthenticationError) as raised:
        stranger.models.list()
    assert raised.value.code == "invalid_api_key"
    with pytest.raises(openai.NotFoundError, match="The calls are"):
        app.embeddings.create(model="switchboard", input="x")
