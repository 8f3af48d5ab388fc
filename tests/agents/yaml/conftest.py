import asyncio

import pytest

from switchboard.agents.yaml.main import YamlAgent
from tests.steps import Step


@pytest.fixture
def use(tmp_path, monkeypatch):
    """Loads an agent file in this process, and runs one step on it. `use.step` is the last one."""
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))

    def use(text, input=None, **context):
        async def run():
            agent = use.agent = YamlAgent(tmp_path / "agent.yaml")
            try:
                await agent.refresh()
                use.step = Step(agent, tmp_path, **context)
                return None if input is None else await use.step.start(**input)
            finally:
                if agent.driver:
                    await agent.driver.close()

        (tmp_path / "agent.yaml").write_text(f"name: it\n{text}")
        return asyncio.run(run())

    return use
