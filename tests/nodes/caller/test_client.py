import asyncio
import datetime
import json
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, ConfigDict, field_validator

from switchboard import (
    AsyncClient,
    Client,
    File,
    Image,
    InputError,
    RunError,
    RunFailed,
    RunWaiting,
    Unavailable,
)
from switchboard.common.errors import SwitchboardError
from tests.pictures import picture
from tests.project import TOY, Project, eventually
from tests.scripted_model import ScriptedModel, direct, plan, step

SECRET = "made-up-9f8e7d6c5b4a39281706"
WAIT_AND_DIE = """
import os, switchboard
client = switchboard.Client()
print(client.wait("{}").status, flush=True)
os._exit(1)
"""


class Invoice(BaseModel):
    model_config = ConfigDict(strict=True)

    total: float
    due: datetime.date

    @field_validator("total")
    @classmethod
    def is_positive(cls, total):
        assert total > 0
        return total


def toy(op, id=None, after=None, **input):
    return {"id": id, "agent": "toy", "input": {"op": op, **input}, "after": after}


def steps(*steps, **more):
    return {"steps": steps, **more}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("client")) as project:
        project.write(".env", f"DB_PASSWORD={SECRET}\n")
        yield project.up(["shell"], [TOY], model, observers=False), model


@pytest.fixture
def project(shared):
    return shared[0]


@pytest.fixture
def model(shared):
    shared[1].reset()
    return shared[1]


@pytest.fixture
def client(project):
    with Client(project.dir) as client:
        yield client


def test_it_runs_a_mapping_and_a_file_of_the_current_folder(project, monkeypatch):
    project.write(
        "sub/hi.yaml", "\ufeffparams: {name: x}\r\nsteps:\r\n  - run: echo {{param:name}} $GREETING; pwd\r\n"
    )
    monkeypatch.chdir(project.dir / "sub")
    monkeypatch.delenv("SWITCHBOARD_PROJECT", raising=False)
    monkeypatch.setenv("GREETING", "hello")
    with Client() as client:
        assert client.run("hi.yaml", {"name": "Ada"}).text == f"Ada hello\n{project.dir}/sub\n"
        run = client.run(steps(toy("echo", "a", value={"day": datetime.date(2026, 1, 2)})))
    assert run and run.answer == run.step("a").result == {"day": "2026-01-02"}
    assert project.launcher.running()


def test_one_step_runs_alone_and_force_runs_what_is_up_to_date(client, tmp_path):
    pipeline = steps({"id": "log", "run": "echo ran >> log", "outputs": "log"}, {"run": "false"})
    for force, lines in [(False, 1), (False, 1), (True, 2)]:
        client.run(pipeline, step="log", force=force, workspace=tmp_path).check()
        assert (tmp_path / "log").read_text() == "ran\n" * lines


def test_a_dry_run_says_what_would_run_and_runs_nothing(client, tmp_path):
    pipeline = steps({"run": "cat {{param:text}} > out", "outputs": "out"}, params={"text": None})

    def outcome(text, **options):
        view = client.dry_run(pipeline, {"text": File(text, "a.txt")}, workspace=tmp_path, **options)
        return view["forecast"][0]["outcome"]

    assert outcome(b"one") == "run" and not (tmp_path / "out").exists()
    client.run(pipeline, {"text": File(b"one", "a.txt")}, workspace=tmp_path).check()
    assert [outcome(b"one"), outcome(b"two"), outcome(b"one", force=True)] == ["cached", "run", "run"]


def test_a_failed_run_gives_no_answer_and_can_be_retried(client):
    run = client.run(steps(toy("echo", "a", value=1), toy("fail", "b", "a", times=1)))
    assert (run.status, bool(run), run.step("a").result) == ("failed", False, 1)
    for take in (lambda: run.answer, lambda: run.text, run.check):
        with pytest.raises(RunFailed, match="it broke") as raised:
            take()
    assert pickle.loads(pickle.dumps(raised.value)).run.id == run.id
    assert client.retry(run).answer == "recovered"


def test_a_waiting_run_gives_no_answer_until_it_is_approved(client, project, model):
    model.on("plan", plan(step("toy.append", path=str(project.dir / "asked.txt"), line="x")))
    model.on("answer", "Added.")
    run = client.ask("Add a line")
    with pytest.raises(RunWaiting, match="append-1: A model chose"):
        _ = run.answer
    assert [(step.id, step.waits_for) for step in run.waiting] == [("append-1", "approval")]
    assert client.approve(run, "append-1", version=client.diff(run, "append-1")["version"]).answer == "Added."
    assert client.reject(client.ask("Add a line")).status == "failed"
    assert client.ask("Add a line", allow="write").answer == "Added."
    assert (project.dir / "asked.txt").read_text() == "x\nx\n"


@pytest.mark.parametrize("at_once", [1, 2])
def test_an_old_run_object_approves_nothing_that_it_does_not_show(client, at_once):
    first = [toy("echo", f"a{n}") | {"approve": True} for n in range(at_once)]
    run = client.run(steps(*first, toy("echo", "b", [each["id"] for each in first]) | {"approve": True}))
    assert [step.id for step in client.approve(run).waiting] == ["b"]
    with pytest.raises(InputError, match="Look at it again"):
        client.approve(run)
    assert client.get(run.id[:8]).status == "waiting"
    assert client.cancel(run).status == "cancelled"


def test_a_reply_answers_a_question_and_the_type_carries_on(client):
    run = client.run(steps({"question": "How many?"}), returns=list[int])
    assert run.waiting[0].message == "How many?"
    assert client.reply(run, "[1, 2]").answer == [1, 2]


def test_an_answer_in_prose_is_restated_as_the_callers_model(client, model):
    model.on("plan", plan(step("toy.echo", value="12.5 by 1 March"))).on("answer", "It is 12.5, by 1 March.")
    model.on("shape", {"total": "a lot"}, {"total": 12.5, "due": "2026-03-01"})
    run = client.ask("Read the invoice", returns=Invoice)
    assert run.answer == Invoice(total=12.5, due=datetime.date(2026, 3, 1))
    assert "answer" not in [event.status for event in client.events(run)]
    assert '"due"' in model.calls("plan")[0].text
    assert "It is 12.5, by 1 March." in model.calls("shape")[0].text


def test_a_foreseen_answer_that_does_not_fit_is_not_the_last_word(project, model, tmp_path):
    append = step("toy.append", path=str(tmp_path / "log"), line="x")
    model.on("plan", plan(append, step("finish", text="Added.")))
    model.on("answer", "One line.").on("shape", {"lines": 1})
    schema = project.write("schema.json", '{"type": "object",\r\n"required": ["lines"]}'.encode("utf-16"))
    assert project.cli("ask", "Add a line", "--allow=write").stdout == "Added.\n"
    done = project.cli("ask", "Add a line", "--allow=write", "--schema", schema)
    assert json.loads(done.stdout) == {"lines": 1}, done.stderr


def test_an_answer_that_fits_already_costs_no_further_call(client, model):
    model.on("plan", direct("[1, 2]"))
    assert client.ask("Count", returns=list[int]).answer == [1, 2]
    assert len(model.requests) == 1


def test_misnamed_fields_do_not_pass_for_defaults(client, model):
    class Charge(BaseModel):
        total: float | None = None

    model.on("plan", direct('[{"amount": 12}]')).on("shape", '[{"total": 12}]')
    assert client.ask("Read the invoices", returns=list[Charge]).answer == [Charge(total=12)]


def test_an_answer_that_does_not_fit_is_an_error(client, model):
    model.on("plan", direct("No idea.")).on("shape", "Still none.")
    with pytest.raises(RunFailed, match="no valid JSON"):
        client.ask("Read the invoice", returns=Invoice).check()
    model.on("shape", {"total": -1, "due": "2026-03-01"})
    with pytest.raises(RunError, match="does not fit: total"):
        _ = client.ask("Read the invoice", returns=Invoice).answer


def test_a_follow_up_knows_the_request_before(client, model):
    model.on("plan", direct("Oslo."))
    client.ask("And its size?", follows=client.ask("Name a city"))
    assert "User: Name a city\nAnswer: Oslo." in model.requests[-1].text


def test_a_follow_up_is_told_that_the_run_before_has_not_ended(client, model):
    model.on("plan", plan(step("ask", question="Which?")), direct("Not yet."))
    waiting = client.ask("Name a city")
    client.ask("Are you done?", follows=waiting)
    assert "Answer: (That work has not ended yet.)" in model.requests[-1].text
    client.cancel(waiting)


def test_results_hold_secrets_and_what_is_shown_does_not(client):
    run = client.run(steps({"id": "a", "run": "cat .env"}, toy("echo", "b", value="{{step:a.output}}")))
    assert SECRET in run.answer and SECRET in run.step("a").result["stdout"]
    assert SECRET not in str([run, run.steps, run.view, list(client.events(run))])


def test_output_that_is_not_text_comes_as_its_bytes(client):
    run = client.run(steps({"run": r"printf 'a\377b'"}))
    assert run.answer["stdout"] == b"a\xffb"
    with pytest.raises(RunError, match="is not text"):
        _ = run.text


def test_files_go_in_and_come_out_as_files(client, project):
    data = picture()
    for each in (client, Client(url=project.url, token=project.token)):
        work = steps(toy("echo", "a", value="{{param:scan}}"), params={"scan": None})
        run = each.run(work, {"scan": File(data, "scan.png")})
        assert (run.answer.name, run.answer.read_bytes()) == ("scan.png", data)
        assert run.step("a").result == run.answer
        assert each.run(work, {"scan": [run.answer]}, returns=list[Image]).answer[0].read_bytes() == data
        assert each.run(work, {"scan": b"\xff\0"}, returns=bytes).answer == b"\xff\0"


def test_a_new_file_can_come_with_an_approval_a_retry_or_a_fork(client):
    def echoing(data):
        return {"op": "echo", "value": data}

    run = client.run(steps(toy("echo", "a", value=b"first") | {"approve": True}))
    assert client.approve(run, "a", input=echoing(b"edited")).answer.read_bytes() == b"edited"
    run = client.run(steps(toy("echo", "a", value=b"first")))
    assert client.retry(run, step="a", input=echoing(b"fork"), fork=True).answer.read_bytes() == b"fork"
    assert client.retry(run, step="a", input=echoing(b"again")).answer.read_bytes() == b"again"


def test_an_argument_of_the_wrong_kind_is_named(client):
    run = client.run(steps(toy("echo", "a", value=1)))
    with pytest.raises(InputError, match="the number inf"):
        client.run(steps(toy("echo", value=[float("inf")])))
    with pytest.raises(TypeError, match="as its id"):
        client.get(client.runs()[0])
    with pytest.raises(TypeError, match=r"step\.id"):
        client.approve(run, run.steps[0])
    with pytest.raises(TypeError, match="Give bytes as"):
        client.ask("Look", attach=b"data")


def test_a_model_is_shown_what_is_attached(client, model, tmp_path):
    (tmp_path / "notes.txt").write_text("The pin is under the mat.")
    model.on("plan", direct("Under the mat."))
    assert client.ask("Where is the pin?", attach=tmp_path / "notes.txt")
    assert "The pin is under the mat." in model.requests[0].text
    with pytest.raises(InputError, match=r"absent\.png"):
        client.ask("Look", attach=["absent.png"])


def test_a_fork_leaves_the_first_run_as_it_was(client):
    first = client.run(steps(toy("echo", "a", value=1)))
    fork = client.retry(first, step="a", input={"op": "echo", "value": 2}, fork=True)
    assert (fork.answer, client.get(first).answer) == (2, 1)


def test_an_input_that_was_cut_for_showing_is_not_run(client):
    first = client.run(steps(toy("echo", "a", value="x" * 30_000)))
    with pytest.raises(InputError, match=r"`value`.*is cut"):
        client.retry(first, step="a", input=first.step("a").input, fork=True)


def test_a_run_that_is_left_going_can_be_awaited_and_followed(client, tmp_path):
    run = client.run(steps(toy("hold", path=tmp_path / "go")), wait=False)
    with pytest.raises(RunError, match="still running"):
        client.wait(run, timeout=0.05).check()
    events = []
    for event in client.events(run):
        events.append(event)
        if event.status == "started":
            (tmp_path / "go").touch()
    assert [event.seq for event in events] == list(range(1, client.wait(run).view["seq"] + 1))
    assert list(client.events(run, after=events[-2].seq)) == events[-1:]


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(20) as threads:
        runs = threads.map(lambda n: client.run(steps(toy("echo", value=n))), range(60))
        assert [run.answer for run in runs] == list(range(60))


def test_the_plain_client_works_inside_a_running_loop_as_in_a_notebook(project):
    async def cell():
        return Client(project.dir).run(steps(toy("echo", value=1))).answer

    assert asyncio.run(cell()) == 1


def test_many_coroutines_wait_at_once_and_the_loop_stays_free(project, tmp_path):
    async def main():
        async with AsyncClient(project.dir) as client:
            held = steps(toy("hold", path=tmp_path / "go"), name="many")
            runs = asyncio.gather(*(client.run(held) for _ in range(50)))
            while len(await client.runs("many", status="running")) < 50:
                await asyncio.sleep(0.02)
            (tmp_path / "go").touch()
            done = await runs
            return done, [event.status async for event in client.events(done[0])]

    runs, statuses = asyncio.run(main())
    assert len({run.check().id for run in runs}) == 50
    assert (statuses[0], statuses[-1]) == ("accepted", "finished")


def test_cancelling_a_task_cancels_its_run_but_not_one_that_it_only_watches(project, client, tmp_path):
    held = steps(toy("hold", path=tmp_path / "never"), name="dropped")

    async def drain(events):
        return [event async for event in events]

    async def main():
        async with AsyncClient(project.dir) as client:
            own = asyncio.create_task(client.run(held))
            watched = await client.run(held, wait=False)
            tasks = [own, *map(asyncio.create_task, [client.wait(watched), drain(client.events(watched))])]
            while len(await client.runs("dropped")) < 2:
                await asyncio.sleep(0.02)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            assert all(task.cancelled() for task in tasks)
            return watched

    watched = asyncio.run(main())
    statuses = {run["id"] == watched.id: run["status"] for run in client.runs("dropped")}
    assert statuses == {True: "running", False: "cancelled"}
    client.cancel(watched)


def test_ctrl_c_cancels_the_run(client, tmp_path):
    def interrupt():
        eventually(
            lambda: [
                run for run in client.runs("stopped") if client.get(run["id"]).steps[0].status == "running"
            ]
        )
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        client.run(steps(toy("hold", path=tmp_path / "never"), name="stopped"))
    assert [run["status"] for run in client.runs("stopped")] == ["cancelled"]


def test_an_address_and_a_token_do_without_the_folder(project, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "yes")
    for client in (
        Client(url=project.url, token=project.token),
        Client(url=f"{project.url}/#token={project.token}"),
    ):
        assert client.run(steps({"run": 'echo "[$ONLY_HERE]"; pwd'})).text == f"[]\n{project.dir}\n"
    with pytest.raises(InputError, match="Send the token") as raised:
        Client(url=project.url, token="wrong").runs()
    assert raised.value.status == 401


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda client: client.run("absent.yaml"), InputError, "no such file"),
        (lambda client: client.run([{"run": "true"}]), InputError, "or a mapping"),
        (lambda client: client.run(steps({"agent": "tyo"})), InputError, "Did you mean 'toy'"),
        (lambda client: client.run(steps(toy("echo", value=object()))), InputError, "cannot be sent"),
        (lambda client: client.run(steps({"run": "true"}), returns=threading.Thread), InputError, "returns"),
        (lambda client: client.ask(" "), InputError, "empty"),
        (lambda client: client.ask("Hi", alow="write"), TypeError, "Did you mean 'allow'"),
        (lambda client: client.ask("Hi", workspace="/absent"), InputError, "not a folder"),
        (lambda client: client.get("absent"), InputError, "There is no run"),
        (lambda client: client.approve("a", ""), InputError, "id is empty"),
        (lambda client: Client("/absent"), InputError, "not a folder"),
        (lambda client: Client(url="127.0.0.1:9", token="t"), InputError, "must be like"),
        (lambda client: Client(url="http://127.0.0.1:9"), InputError, "Give the `token`"),
        (lambda client: (client.close(), client.runs()), SwitchboardError, "closed"),
    ],
)
def test_a_mistake_is_named(client, call, error, words):
    with pytest.raises(error, match=words):
        call(client)


def test_calls_outlast_a_restart_on_a_new_port_and_nothing_happens_twice(project, client, tmp_path):
    log, old = tmp_path / "log", (project.url, project.token)
    work = steps(
        toy("append", "a", path=log, line="once"), toy("hold", "b", "a", path=tmp_path / "go"), name="again"
    )
    with ThreadPoolExecutor() as threads, Client(project.dir, patience=0.2) as impatient:
        running = threads.submit(client.run, work)
        [summary] = eventually(lambda: client.runs("again"))
        events = client.events(summary["id"])
        seen = [next(events)]
        while (seen[-1].status, seen[-1].step_id) != ("started", "b"):
            seen.append(next(events))
        project.down()
        (project.dir / ".switchboard/endpoint.json").unlink()
        begun_meanwhile = threads.submit(client.run, steps(toy("append", path=log, line="later")))
        with pytest.raises(Unavailable, match="has stopped"):
            impatient.runs()
        with pytest.raises(Unavailable, match="Gave up"):
            Client(url=old[0], token=old[1]).runs()
        project.start()
        (tmp_path / "go").touch()
        seen += events
        assert running.result() and begun_meanwhile.result()
    assert project.token != old[1]
    assert [event.seq for event in seen] == list(range(1, running.result().view["seq"] + 1))
    assert (log.read_text(), len(client.runs("again"))) == ("once\nlater\n", 1)


def test_a_temporary_dataflow_lasts_as_long_as_any_client_however_that_ends(tmp_path):
    with Project(tmp_path / "project").wire(files=[TOY], observers=False) as project:
        with Client(project.dir):
            second = Client(project.dir)
            left = second.run(steps(toy("hold", path=tmp_path / "go")), wait=False)
        assert second.run(steps(toy("echo", value=1))).answer == 1
        second.close()
        assert not project.launcher.running()

        (tmp_path / "go").touch()
        script = WAIT_AND_DIE.format(left.id)
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=project.dir, env=project.env, capture_output=True
        )
        assert done.stdout == b"succeeded\n", done.stderr
        eventually(lambda: not project.launcher.running())
