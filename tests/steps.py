"""One step of a built-in agent on the test kit's stage. Unlike with a Harness, values go in and out raw."""

import asyncio

from switchboard.common.protocol.messages import FlowMessage, StepContext
from switchboard.common.sdk.previews import preview
from switchboard.nodes.testing.stage import Stage


class Step(Stage):
    def __init__(self, agent, workspace, aggregated=None, rejection=None, **context):
        super().__init__(real_model=True, rejection=rejection)
        self.agent = agent
        context = StepContext(workspace=str(workspace), **context)
        ids = {"workflow_id": "run", "node_id": agent.info.id, "step_id": "step"}
        self.message = FlowMessage(**ids, aggregated=aggregated, context=context)
        self.ctx = self.context_for(self.message)

    def __call__(self, **input):
        return asyncio.run(self.start(**input))

    async def start(self, **input):
        handler, arguments = self.agent.select(input)
        result = handler.call(arguments, self.ctx)
        return result if handler.blocking else await result

    def preview(self, **input):
        return asyncio.run(preview(*self.agent.select(input), self.message, self))
