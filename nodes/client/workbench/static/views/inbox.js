// Every approval and question, from every run.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { empty, loaded, pageHead } from "../parts/controls.js";
import { ANSWERED } from "../parts/progress.js";
import { steadyList } from "../parts/steady.js";
import { waitingCard } from "../parts/waiting.js";

const MOST_CARDS = 20;

/** @type {View} */
export function inboxView(_, signal) {
  const inbox = new Resource(() => get("/api/inbox"), signal, { rest: 150 }).for();
  const seen = new Set(); // a card that is shown stays, even if an older run's step comes before it

  /** @param {Api["InboxItem"][]} waiting */
  function content(waiting) {
    const cards = waiting.map((item) => waitingCard({ ...item, answered: inbox.reload, namesRun: true }));
    let room = MOST_CARDS - cards.filter(([key]) => seen.has(key)).length;
    for (const [key] of cards) {
      if (room > 0 && !seen.has(key)) {
        seen.add(key);
        room -= 1;
      }
    }
    const items = cards.filter(([key]) => seen.has(key));
    const rest = cards.length - items.length;
    return [
      steadyList({ items, gone: ANSWERED }),
      rest > 0 && h("p.muted", {}, `${count(rest, "more step")} will show as you answer these.`),
      !items.length &&
        empty(
          "inbox",
          "Nothing is waiting",
          "When a step needs your approval or has a question, it shows here with its exact command or file change.",
        ),
    ];
  }

  return () =>
    h(
      "div.page.narrow",
      {},
      pageHead("Inbox", "Approvals and questions from every run."),
      loaded(inbox, content),
    );
}
