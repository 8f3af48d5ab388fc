"""What a chat app is told of a run."""

import json
import re
from collections.abc import Callable
from typing import Any

from switchboard.common.protocol.views import RunView, StepView
from switchboard.common.text import one_line
from switchboard.common.values.answers import answer_text, is_printed
from switchboard.common.values.references import Reference, is_reference, references_in, replace_written
from switchboard.nodes.client.chat import images
from switchboard.nodes.client.chat.errors import ChatError

_WITHDRAWN = "\n\n---\n*The draft above is withdrawn.*\n\n"
_REFERENCE_START = re.compile(r'\{\s*(?:"\$file"|(?:"[$a-z]{0,5})?\Z)')
_NAMED_STEPS = 10


class Content:
    """A message that only grows, since a stream can take nothing back."""

    def __init__(self) -> None:
        self.sent = ""
        self._before = ""  # withdrawn drafts, with the notes that say so
        self._draft = ""
        self._growing = images.GrowingText()

    def add(self, piece: str, restart: bool = False) -> str:
        """What can be sent now. A new draft that repeats the old one goes on where that stopped."""
        self._draft = (piece if restart else self._draft + piece).lstrip()
        reference = _REFERENCE_START.search(self._draft)  # the final text has a link in its place
        draft = self._draft[: reference.start()] if reference else self._draft
        if self.sent.startswith(self._before + draft.rstrip()):
            return ""
        text = self._continuing(draft)
        return self._send(text[: self._growing.settled_length(text, len(self.sent))].rstrip())

    def finish(self, final: str) -> str:
        """The rest, up to the end of the final text."""
        has_draft = len(self.sent) > len(self._before)
        return self._send(images.without_images(self._continuing(final.lstrip() if has_draft else final)))

    def _continuing(self, text: str) -> str:
        if not (self._before + text).startswith(self.sent):
            self._before = self.sent + images.closing_fence(self.sent) + _WITHDRAWN
        return self._before + text

    def _send(self, text: str) -> str:
        new = text[len(self.sent) :]
        self.sent += new
        return new


def said_of(run: RunView, link: str, can_reply: bool, address_of: Callable[[Reference], str]) -> str:
    """Of a run that has succeeded or waits."""
    if run["status"] == "waiting":
        return _waiting(run, link, can_reply)
    text = _as_markdown(run["answer"], address_of)
    if run["inexact"]:
        return f"{text}{images.closing_fence(text)}\n\n*This is not exact: {run['inexact']}.* <{link}>"
    return text if text.strip() else f"Done, with nothing to say. <{link}>"


def json_of(run: RunView) -> str:
    return images.json_without_images(json.dumps(run["answer"], ensure_ascii=False))


def failure_of(run: RunView, link: str, wants_json: bool) -> ChatError | None:
    """A program that expects JSON could not tell the note about a wait from an answer."""
    if run["status"] == "succeeded" or (run["status"] == "waiting" and not wants_json):
        return None
    if run["status"] == "waiting":
        message = _waiting(run, link, can_reply=False)
    else:
        last_words = answer_text(run["answer"]) if run["query"] else ""
        how = "failed" if run["status"] == "failed" else "was cancelled"
        message = "\n\n".join(filter(None, [f"The run {how}: {run['error']}", last_words, f"See {link}"]))
    return ChatError(images.without_images(message), f"run_{run['status']}")


def sole_question(run: RunView) -> StepView | None:
    waiting = [step for step in run["steps"] if step["wait"]]
    kinds = [step["wait"]["kind"] for step in waiting if step["wait"]]
    return waiting[0] if run["status"] == "waiting" and kinds == ["question"] else None


def _as_markdown(answer: Any, address_of: Callable[[Reference], str]) -> str:
    def link(file: Reference) -> str:
        label = re.sub(r"[][\\`<]", r"\\\g<0>", one_line(file["name"]))
        return f"[{label}]({address_of(file)})"

    if is_reference(answer):
        return link(answer)
    if not isinstance(answer, dict | list) or is_printed(answer):
        return replace_written(answer_text(answer), link)
    links = "\n".join(f"- {link(file)}" for file in references_in(answer))
    if answer and isinstance(answer, list) and all(map(is_reference, answer)):
        return links
    return f"```json\n{answer_text(answer)}\n```\n\n{links}".rstrip()


def _waiting(run: RunView, link: str, can_reply: bool) -> str:
    waits = [(step, step["wait"]) for step in run["steps"] if step["wait"]]
    if can_reply and sole_question(run):
        return f"{waits[0][1]['message']}\n\n*Answer here, or in the workbench:* <{link}>"
    lines = [
        f"- `{step['id']}` asks: {one_line(wait['message'], 500)}"
        if wait["kind"] == "question"
        else f"- `{step['id']}` ({step['agent']}) needs approval. {one_line(wait['message'], 500)}"
        for step, wait in waits[:_NAMED_STEPS]
    ]
    if waits[_NAMED_STEPS:]:
        lines.append(f"- and {len(waits) - _NAMED_STEPS:,} more")
    return "\n\n".join(
        [
            "**This is not done yet. It waits for a person.**",
            "\n".join(lines),
            f"Decide in the workbench: <{link}>",
        ]
    )
