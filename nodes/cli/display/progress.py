"""Shows a run as it happens: its events on stderr, and its answer on stdout."""

import sys
from collections import Counter
from typing import Any

from switchboard.common.text import as_text, clip, one_line
from switchboard.common.values.answers import answer_text, is_printed
from switchboard.nodes.cli.display.item_bar import ItemBar
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.dataflow.terminal import note, status_line, tell

_THINKING = {
    "plan": "Planning",
    "compose": "Writing a step's input",
    "patch": "Looking for a fix",
    "replan": "Planning again",
    "judge": "Checking the goal",
    "answer": "Reading the results",
}
_WARNING = "Warning: "  # starts a remark that `--quiet` shows too
_LINE_CHARS = 2000


class Progress:
    def __init__(self, stream_answer: bool) -> None:
        # A pipe or a file cannot give back a draft that is withdrawn, so it gets only the final answer.
        self.stream_answer = stream_answer and sys.stdout.isatty()
        self.streamed = ""
        self.held: list[tuple[str, bool]] = []  # lines, and whether each is a warning
        self.unfinished: dict[str, str] = {}  # each step's last line of output, until it ends
        self.printing: set[str] = set()  # the steps that have shown output
        self.bar = ItemBar()
        self.cached: Counter[str] = Counter()  # items, by their step. They get no line of their own

    def show(self, event: dict[str, Any]) -> None:
        self.bar.take(event)
        self._show(event)
        if not self.streamed:
            self.bar.draw()

    def _show(self, event: dict[str, Any]) -> None:
        status, step, data = event["status"], event.get("step_id") or "", event.get("data") or {}
        if status == "answer":
            return self._answer(as_text(event.get("output")), data.get("restart", False))
        if status == "progress":
            return self._output(step, as_text(event.get("output")))
        if self.unfinished.get(step):
            self._output(step, "\n")
        if status == "failed" and step in self.printing:  # the rest repeats the output just shown
            event = event | {"message": (event.get("message") or "").partition("\n")[0]}
        parent, _, number = step.rpartition(".")
        if data.get("cached") and number.isdecimal():
            self.cached[parent] += 1
        elif line := _line(event, step, data, self.cached.pop(step, 0) if data.get("collected") else 0):
            self._note(line, is_warning=status == "log" and event["message"].startswith(_WARNING))

    def finish(self, answer: Any, is_prose: bool) -> None:
        """Prints what is left of the answer. Text that is data gets no line end added."""
        text = answer_text(answer)
        if not text.startswith(self.streamed.rstrip()):
            self._answer("", restart=True)
        rest = text[len(self.streamed) :]
        is_open_line = (self.streamed + rest)[-1:] not in ("", "\n")
        is_data = (isinstance(answer, str) or is_printed(answer)) and not (is_prose or sys.stdout.isatty())
        put(rest, "\n" if is_open_line and not is_data else "")
        self.streamed = ""
        self._release()

    def _answer(self, piece: str, restart: bool) -> None:
        if restart and self.streamed:
            put("")
            self.streamed = ""
            self._release()
            tell("That draft is withdrawn.")
        if self.stream_answer:
            status_line("")
            self.streamed += piece
            put(piece, "")

    def _output(self, step: str, piece: str) -> None:
        self.printing.add(step)
        text = self.unfinished.pop(step, "") + piece
        lines = text.splitlines()
        if lines and not text.endswith(("\n", "\r")) and len(lines[-1]) < _LINE_CHARS:
            self.unfinished[step] = lines.pop()
        if lines:
            self._note("\n".join(f"  {step} | {line}" for line in lines))

    def _note(self, line: str, is_warning: bool = False) -> None:
        """A line waits rather than break into the answer."""
        self.held.append((line, is_warning))
        if not self.streamed:
            self._release()

    def _release(self) -> None:
        for line, is_warning in self.held:
            if is_warning:
                tell(line)
            else:
                note(line)
        self.held.clear()


def advice_line(advice: dict[str, Any]) -> str:
    unused = "" if advice["followed"] else f" `--mode {advice['mode']}` uses it."
    return f"Recommended mode: {advice['mode']} ({'; '.join(advice['reasons'])}).{unused}"


def _line(event: dict[str, Any], step: str, data: dict[str, Any], cached_items: int) -> str:
    status, message = event["status"], event.get("message") or ""
    if status == "started":
        attempt = f", attempt {data['attempt']}" if data.get("attempt", 1) > 1 else ""
        why = f"; {one_line(message)}" if message else ""
        return f"{step} started ({event['node_id']}{attempt}{why}) {one_line(event.get('input'), 100)}"
    if data.get("cached"):
        return f"{step} cached ({cached_items:,} items)" if cached_items else f"{step} cached"
    if status in ("completed", "failed", "skipped", "cancelled", "approved", "rejected"):
        took = f" in {data['seconds']:.2f} s" if data.get("seconds") else ""
        took += f" ({cached_items:,} cached)" if cached_items else ""
        return f"{step} {status}{took}{': ' + clip(message, 1000) if message else ''}"
    if status == "thinking" and data.get("phase") in _THINKING:
        return f"{_THINKING[data['phase']]}..."
    if status == "round":
        return f"Repairing ({data.get('action')}): {one_line(message, 80)}"
    if status == "advice" and event.get("total_steps"):
        return "" if data["followed"] else advice_line(data)
    if status == "waiting":
        return f"{step} waits for a person"
    if status in ("log", "stopping") and message:
        return f"{step}: {message}" if step else message
    return ""
