"""Errors as OpenAI's API words them."""

from starlette.responses import JSONResponse

from switchboard.common.errors import InputError

# Clients try again after a 409, which would not help.
_STATUSES = {409: 400, 422: 400}
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class ChatError(InputError):
    def __init__(self, message: str, code: str, status: int = 400) -> None:
        super().__init__(message, status=status)
        self.code = code


def is_chat(path: str) -> bool:
    return path == "/v1" or path.startswith("/v1/")


def error_body(error: InputError) -> dict[str, object]:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    code = error.code if isinstance(error, ChatError) else _CODES.get(error.status)
    return {"error": {"message": str(error), "type": kind, "param": None, "code": code}}


def chat_refusal(error: InputError) -> JSONResponse:
    status = _STATUSES.get(error.status, error.status)
    should_retry = "true" if status in (429, 503) else "false"
    return JSONResponse(error_body(error), status, {"x-should-retry": should_retry})
