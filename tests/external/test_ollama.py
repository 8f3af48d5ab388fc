"""The real Ollama, with a model that is fit only for checking the protocol."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from switchboard.common.config.settings import ModelSettings
from switchboard.common.llm import LLM
from switchboard.common.llm.schemas import closed_object
from tests.external.programs import TOOLS, isolated, serving
from tests.ports import free_port

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    from huggingface_hub import snapshot_download

    from switchboard.nodes.model.convert import convert

    home, host = tmp_path_factory.mktemp("home"), f"127.0.0.1:{free_port()}"
    weights = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    convert(Path(weights), home / "small.gguf")
    (home / "Modelfile").write_text("FROM ./small.gguf\n")
    program = isolated(
        home, "ollama", TOOLS / "conda" / "bin" / "ollama", OLLAMA_HOST=host, OLLAMA_NO_CLOUD=1
    )
    with serving([program, "serve"], f"http://{host}", home):
        subprocess.run([program, "create", "small"], cwd=home, check=True, capture_output=True)
        yield f"http://{host}"


def test_ollama_answers_fails_a_cut_reply_and_names_a_missing_model(project, url):
    team = {"llama": ("small", 200), "brief": ("small", 2), "absent": ("absent", 200)}
    for name, (model, limit) in team.items():
        settings = f"model: {model}\nmax_tokens: {limit}\ntemperature: 0\ndriver_config: {{url: '{url}'}}"
        project.write(f"team/{name}.yaml", f"name: {name}\n{settings}")
    project.wire(observers=False)
    assert project.cli("add", "team").returncode == 0
    project.start()
    whole, cut, missing = (
        project.run([{"id": "job", "agent": name, "prompt": "Say hello."}]) for name in team
    )
    assert whole["status"] == "succeeded", whole["error"]
    assert whole["answer"].strip() and whole["usage"]["completion_tokens"] and not whole["usage"]["unpriced"]
    assert "cut off" in cut["error"] and cut["steps"][0]["result"]
    assert missing["status"] == "failed" and "ollama pull absent" in missing["error"]


def test_ollama_by_name_holds_a_reply_to_its_schema(url):
    llm = LLM(ModelSettings(provider="ollama", url=url))
    schema = closed_object({"colour": {"enum": ["red", "blue"]}})
    assert asyncio.run(llm.json([{"role": "user", "content": "Name a colour."}], schema))["colour"] in (
        "red",
        "blue",
    )
    assert asyncio.run(llm.context_size()) == 8192
