"""The real embedded model. Its first use downloads 724 MB."""

import asyncio

import psutil
import pytest

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError
from switchboard.common.llm import LLM
from switchboard.common.llm.embedded import Door, door_file, summon
from switchboard.common.network import async_client
from switchboard.nodes.model.host import hosting
from switchboard.nodes.model.sources import obtain
from tests.project import Project, eventually
from tests.website import ALLOW_LOOPBACK, Site, feed

SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONFIG = f'[model]\nmodels = ["missing.gguf", "{SMOL}"]\n'
PATIENCE = 900


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("embedded")) as project:
        project.write("config.toml", CONFIG + ALLOW_LOOPBACK)
        project.write("README.md", "# Lantern\n\nLantern makes backups of your photos every night.\n")
        yield project.up(["model", "file_op", "react", "rss"], observers=False)


def finished(project, run):
    url = f"/api/runs/{run['id']}?wait=30"
    return eventually(lambda: (now := project.http.get(url).json())["status"] != "running" and now, PATIENCE)


def test_the_model_loads_on_first_need_and_a_file_is_read_and_summarized(project):
    assert project.run([{"id": "read", "agent": "file_op", "input": {"op": "list"}}])["status"] == "succeeded"
    assert psutil.Process(project.pids()["model"]).children() == []
    run = finished(project, project.run("Read README.md and summarize it", wait=0))
    assert run["status"] == "succeeded" and run["steps"][0]["input"] == {"op": "read", "path": "README.md"}
    assert "photos" in run["answer"] and run["answer"] != run["steps"][0]["result"]
    assert "Cannot use missing.gguf: there is no such file." in project.log
    assert f"Using the embedded model {SMOL}." in project.log


def test_a_feed_is_read_though_the_model_node_is_killed_meanwhile(project):
    def answer(_hit):
        killed.extend(psutil.Process(project.pids()["model"]).children())
        project.kill("model")
        return feed({"title": "Tram line opens", "link": "https://example.com/tram"})

    with Site() as site:
        site["/news.xml"], killed = answer, []
        run = finished(project, project.run(f"Read the feed {site.url}/news.xml and summarize it", wait=0))
    assert run["status"] == "succeeded" and run["answer"], (run["error"], run["steps"])
    assert (run["steps"][0]["agent"], run["steps"][0]["result"][0]["title"]) == ("rss", "Tram line opens")
    assert killed and all(not each.is_running() or each.status() == "zombie" for each in killed)


def test_a_cold_start_loads_the_opening_and_no_penalty_alters_a_quotation(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_with_the_model(tmp_path)))
    (tmp_path / "config.toml").write_text(CONFIG)
    messages = [{"role": "system", "content": "Be brief. " * 30}, {"role": "user", "content": "Hello."}]

    async def cold_call():
        async with hosting():
            served = await summon(print)
            headers = {"Authorization": f"Bearer {served.key}", "X-Switchboard-Phase": "plan"}
            async with async_client(headers=headers, timeout=PATIENCE) as http:
                body = {"messages": messages, "max_tokens": 1, "verbose": True}
                return (await http.post(f"{served.url}/chat/completions", json=body)).json()

    asyncio.run(cold_call())
    [file] = (tmp_path / "switchboard" / "openings").iterdir()
    saved = file.stat().st_ino
    reply = asyncio.run(cold_call())
    assert file.stat().st_ino == saved and reply["timings"]["cache_n"] > 90
    assert not {"penalties", "dry"} & set(reply["__verbose"]["generation_settings"]["samplers"])


def cache_with_the_model(folder):
    (folder / "switchboard").mkdir()
    (folder / "switchboard" / "models").symlink_to(obtain(SMOL, print).parent)
    return folder


def test_unusable_models_are_each_named_and_a_stranger_gets_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    (tmp_path / "config.toml").write_text('[model]\nmodels = ["bad.gguf", "not a name"]\n')
    (tmp_path / "bad.gguf").write_text("not a model")

    async def use():
        async with hosting():
            door = Door.model_validate_json(door_file().read_bytes())
            reader, writer = await asyncio.open_connection("127.0.0.1", door.port)
            writer.write(b"wrong key\n")
            assert await reader.read() == b""
            writer.close()
            await LLM(ModelSettings()).context_size()

    with pytest.raises(
        ModelError, match=r"bad\.gguf: llama\.cpp cannot load.*not a name: this is neither.*\[llm\]"
    ):
        asyncio.run(use())
