"""The model follows links toward a goal. The answer is quotes, each found on the page that it cites."""

import re
from pathlib import Path
from typing import Any

from switchboard import Context, StepError
from switchboard.agents.web_search.page import Link, Page
from switchboard.agents.web_search.reader import Reader
from switchboard.llm import Prompts, count_tokens, first_part, fit_text
from switchboard.text import clip

_REPLY_TOKENS = 400
_SCRIPT_TOKENS = 350  # of browse.md, which shows a small model both kinds of reply
_PROMPT_TOKENS = 12_000  # however large the context: each page costs a call
_BINDS = re.compile(r"[!-~\u2212]")  # a quote takes in the rest of a word or number that it cuts
_READ_ON = Link(text="Read the rest of this page", url="")
_prompt = Prompts(Path(__file__).parent / "prompts")


class Trail:
    def __init__(self, goal: str, reader: Reader, ctx: Context) -> None:
        self.goal = goal
        self.reader = reader
        self.ctx = ctx
        self.quotes: list[tuple[str, Page]] = []
        self.tried: set[str | Link] = set()
        self.earlier: list[Link] = []  # links of the pages before, for backing out of a dead end
        self.log: list[str] = []

    async def follow(self, page: Page, max_pages: int) -> str:
        self.room = min(await self.ctx.llm.context_size() - _REPLY_TOKENS - _SCRIPT_TOKENS, _PROMPT_TOKENS)
        unread = self._arrive(page)
        for left in reversed(range(max_pages)):
            shown = first_part(unread, self.room // 2)
            unread = unread[len(shown) :]
            choices = self._choices(page, bool(unread))
            reply = await self._ask(page, shown, list(choices))
            quote = _as_on_page(reply["quote"], shown)
            genuine = quote is not None
            if quote and quote not in [text for text, _ in self.quotes]:
                self.quotes.append((quote, page))
                self.ctx.partial = self._answer()
            if reply["done"] and genuine and self.quotes:
                return self._answer()
            if not choices or not left:
                break
            if (link := choices[reply["next"]]) is _READ_ON:
                continue
            self.tried.add(link if link.control is not None else link.url)
            try:
                following = await self.reader.follow(link)
                self.earlier = [*page.links, *self.earlier]
                page = following
                unread = self._arrive(page)
            except StepError as error:
                self.log.append(f"Failed: {error}")
                unread = shown + unread
        raise StepError(
            f"Did not find '{clip(self.goal, 200)}' within max_pages ({max_pages}). {'; '.join(self.log)}",
            self.ctx.partial,
            retryable=False,
        )

    def _arrive(self, page: Page) -> str:
        self.tried.add(page.url)
        self.log.append(f"Read {page.url or page.title}")
        self.ctx.progress(f"{self.log[-1]}\n")
        return page.text

    def _choices(self, page: Page, unread: bool) -> dict[str, Link]:
        """By label, which a small model copies more surely than it counts."""
        choices: dict[str, Link] = {}
        room, offered = self.room // 4, set(self.tried)
        back = [link for link in self.earlier if link.control is None]
        read_on = [_READ_ON] if unread else []
        for link in [*read_on, *page.links, *back]:
            key = link.url if link.control is None and link is not _READ_ON else link
            if key in offered:
                continue
            offered.add(key)
            label = (
                link.text if link.text and link.text not in choices else clip(f"{link.text} {link.url}", 160)
            )
            room -= count_tokens(label) + 2
            if room < 0:
                break
            choices[label.strip()] = link
        return choices

    async def _ask(self, page: Page, text: str, choices: list[str]) -> Any:
        fields: dict[str, Any] = {"quote": {"type": "string", "maxLength": 800}, "done": {"type": "boolean"}}
        if choices:
            fields["next"] = {"enum": choices}
        schema = {
            "type": "object",
            "properties": fields,
            "required": [*fields],
            "additionalProperties": False,
        }
        so_far = "\n".join([*self.log, *(f"Quoted: {quote}" for quote, _ in self.quotes)])
        sections = {
            "So far": fit_text(so_far, self.room // 10),
            f"Page '{clip(page.title, 100)}'": text,
            "Choices": "\n".join(f"- {label}" for label in choices) or "none",
            "Goal": fit_text(self.goal, self.room // 10),
        }
        situation = "\n\n".join(f"{name}:\n{body}" for name, body in sections.items())
        messages = _prompt.messages("browse", situation=situation)
        return await self.ctx.llm.json(messages, schema, max_tokens=_REPLY_TOKENS)

    def _answer(self) -> str:
        sources = {page.url: page.title for _, page in self.quotes}
        numbers = {url: number for number, url in enumerate(sources, 1)}
        quotes = [f"{quote} [{numbers[page.url]}]" for quote, page in self.quotes]
        cited = [" ".join(f"[{numbers[url]}] {title} {url}".split()) for url, title in sources.items()]
        return "\n\n".join([*quotes, "\n".join(cited)])


def _as_on_page(quote: str, text: str) -> str | None:
    """The page's own words for a quote, if it has them.

    A model may change the spaces and punctuation of what it copies, and so make 106 of 10^6 or 15 of 1.5.
    """
    letters = [re.escape(letter) for letter in quote if letter.isalnum()]
    if not letters:
        return ""
    quote = " ".join(quote.split())
    text = " ".join(text.split())
    found = re.search(re.escape(quote), text) or re.search(r"[\W_]*".join(letters), text, re.IGNORECASE)
    if found is None:
        return None
    start, end = found.span()
    while start and _BINDS.match(text[start - 1]):
        start -= 1
    while end < len(text) and _BINDS.match(text[end]):
        end += 1
    # A quote from the middle of a struck-out passage must not pass for a standing one.
    opening = "~~" if text.count("~~", 0, start) % 2 else ""
    closing = "~~" if text.count("~~", 0, end) % 2 else ""
    return opening + text[start:end] + closing
