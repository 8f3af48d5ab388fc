"""One step of an SDK agent, run in the test's own process."""

import asyncio
from collections import defaultdict

from switchboard.common.protocol.messages import FlowMessage, StepContext
from switchboard.common.sdk.context import Context
from switchboard.common.sdk.previews import preview


class Step:
    """Stands where the router would: keeps what the step says and asks, and rejects if told to."""

    remote = False

    def __init__(self, agent, workspace, aggregated=None, rejection=None, **context):
        self.agent = agent
        self.variables = {}
        self.rejection = rejection
        self.said = defaultdict(str)
        self.asked = []
        context = StepContext(workspace=str(workspace), **context)
        ids = {"workflow_id": "run", "node_id": agent.info.id, "step_id": "step"}
        self.message = FlowMessage(**ids, aggregated=aggregated, context=context)
        self.ctx = Context(self.message, self)

    def __call__(self, **input):
        return asyncio.run(self.start(**input))

    async def start(self, **input):
        handler, arguments = self.agent.select(input)
        result = handler.call(arguments, self.ctx)
        return result if handler.blocking else await result

    def preview(self, **input):
        return asyncio.run(preview(*self.agent.select(input), self.message, self))

    def say(self, _step, kind, text):
        self.said[kind] += text

    async def request(self, _step, _kind, _ref, payload):
        self.asked.append(payload)
        return FlowMessage(workflow_id="run", error=self.rejection)
