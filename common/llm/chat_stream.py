"""Makes a Chat Completions reply regular before the library reads it.

The library merges tool calls that share an index, and takes a stream that merely stops for a whole reply.
"""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx2

from switchboard.common import limits
from switchboard.common.llm.tools import new_id
from switchboard.common.text import as_text

# Servers' words for how a reply ended. With any other word, it broke off.
_WORDS = {
    "stop": "stop eos eos_token end end_turn stop_sequence stop_word complete completed finished normal",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "content_filter": "content_filter content_filtered sensitive safety refusal recitation blocklist spii "
    "prohibited_content guardrail_intervened",
}
_ENDS = {word: end for end, words in _WORDS.items() for word in words.split()}
_NOT_YET = ("", "null", "none")


def regular(response: httpx2.Response) -> httpx2.Response:
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=_Regular(response))


@dataclass
class _Call:
    index: object  # the server's, as is the id
    id: str | None
    name: str
    arguments: str = ""

    def goes_on_with(self, id: str | None, name: str, arguments: str) -> bool:
        """Some servers repeat the name in every piece, and some give calls no id."""
        if not name or not self.name:
            return True
        if name != self.name or (id and id != self.id):
            return False
        return not (arguments.lstrip().startswith("{") and _is_json(self.arguments))


class Calls:
    def __init__(self) -> None:
        self.seen: list[_Call] = []

    def numbered(self, piece: dict[str, Any]) -> dict[str, Any]:
        """A piece of a tool call, under an index that only its call has."""
        index, id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        name, arguments = function.get("name") or "", as_text(function.get("arguments"))
        sharing = [number for number, call in enumerate(self.seen) if call.index == index]
        candidates = [number for number in sharing if id and self.seen[number].id == id] or sharing
        if candidates and self.seen[number := candidates[-1]].goes_on_with(id, name, arguments):
            call, id = self.seen[number], None
            call.name, name = call.name or name, "" if call.name else name
        else:
            is_taken = any(each.id == id for each in self.seen)
            number, call = len(self.seen), _Call(index, id, name)
            id = id if id and not is_taken else new_id()
            self.seen.append(call)
        call.arguments += arguments
        return piece | {"index": number, "id": id, "function": {"name": name or None, "arguments": arguments}}


class _Regular(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self.response = response
        self.calls = Calls()
        self.has_ended = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._chunks():
                for choice in chunk.get("choices") or []:
                    self._mend(choice, is_error="error" in chunk)
                yield f"data: {json.dumps(chunk)}\n\n".encode()
        except (ValueError, TypeError, AttributeError, httpx2.SSEError) as error:
            raise httpx2.DecodingError(str(error)) from None
        if not self.has_ended:
            raise httpx2.RemoteProtocolError("the connection closed")

    async def aclose(self) -> None:
        await self.response.aclose()

    async def _chunks(self) -> AsyncIterator[Any]:
        if "event-stream" not in self.response.headers.get("content-type", ""):  # it cannot stream
            whole = json.loads(await self.response.aread())
            self.has_ended = True
            if not {"choices", "error"} & whole.keys():
                raise ValueError
            yield whole
            return
        async for event in httpx2.EventSource(self.response, limits.REPLY_CHARS * 8):
            if event.data.startswith("[DONE]"):
                self.has_ended = True
            elif event.data:
                yield json.loads(event.data)

    def _mend(self, choice: dict[str, Any], is_error: bool) -> None:
        delta = choice["delta"] = choice.get("delta") or choice.pop("message", None) or {}
        if delta.get("tool_calls"):
            delta["tool_calls"] = [self.calls.numbered(piece) for piece in delta["tool_calls"]]
        reason = str(choice.get("finish_reason") or "")
        if reason.lower() in _NOT_YET:
            choice["finish_reason"] = None
        elif reason.lower() in _ENDS:
            choice["finish_reason"], self.has_ended = _ENDS[reason.lower()], True
        elif not is_error:  # an error says more, and the library reports it
            raise httpx2.RemoteProtocolError(reason)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except ValueError:
        return False
    return True
