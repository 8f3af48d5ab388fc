"""HTTP for triggers: listing them, releasing a held one, and taking a webhook's deliveries."""

from pydantic import Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from switchboard.common.errors import InputError
from switchboard.common.paths import is_temporary
from switchboard.common.protocol.commands import Body
from switchboard.nodes.client.operations import Operations
from switchboard.nodes.client.routes import refusal
from switchboard.nodes.client.triggers.hooks import Delivered
from switchboard.nodes.client.triggers.registry import Triggers, TriggerView

HOOKS = "/hooks/"
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}

trigger_routes = Operations()


class ReleaseBody(Body):
    file: str = Field(description="The `file` of a trigger's `held`.")
    version: str = Field(description="Its `version`, which stands for the text that the person has read.")


def _triggers_of(request: Request) -> Triggers:
    triggers: Triggers = request.app.state.triggers
    return triggers


@trigger_routes.get("/api/triggers")
async def list_triggers(request: Request) -> list[TriggerView]:
    return await _triggers_of(request).views()


@trigger_routes.post("/api/triggers/release")
async def release_trigger(request: Request, body: ReleaseBody) -> list[TriggerView]:
    await _triggers_of(request).release(body.file, body.version)
    return await _triggers_of(request).views()


@trigger_routes.post(
    HOOKS + "{name:path}", response_model=Delivered, responses={202: {"model": Delivered}, 204: {}}
)
async def deliver(request: Request, name: str) -> Response:
    """Takes any JSON. It needs the webhook's own secret, and not the token."""
    if is_temporary():
        raise InputError("A temporary dataflow takes no deliveries. `switchboard up` does.", status=503)
    try:
        delivered = await _triggers_of(request).hooks.deliver(name, request.headers, await request.body())
    except ClientDisconnect:
        raise InputError("The connection closed before the body's end.") from None
    except InputError as error:
        response = refusal(error)
        response.headers.update(_ADVICE.get(error.status, {}))
        return response
    if delivered is None:
        return Response(status_code=204)
    return JSONResponse(delivered, 200 if delivered["repeated"] else 202)
