// Every approval and question, from every run.

import { runLink } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { fresh } from "../core/feed.js";
import { count } from "../core/format.js";
import { empty, loading, pageHead, when } from "../parts/controls.js";
import { waitingCard } from "../parts/waiting.js";

const MOST_CARDS = 50;

export function inboxView(_, redraw, signal) {
  const inbox = fresh(() => get("/inbox"), redraw, signal, 150);
  const group = ([id, items]) =>
    h(
      "section.stack",
      { key: id },
      h(
        "header.section-head",
        {},
        h("a", { href: runLink(id) }, items[0].run.title || "Untitled"),
        when(items[0].run.created),
      ),
      items.map(({ step }) => waitingCard(id, step, inbox.reload)),
    );

  function content(items) {
    if (!items.length)
      return empty(
        "inbox",
        "Nothing is waiting",
        "When a step needs your approval or has a question, it shows here with its exact command or file change.",
      );
    return [
      [...Map.groupBy(items.slice(0, MOST_CARDS), ({ run }) => run.id)].map(group),
      items.length > MOST_CARDS &&
        h("p.muted", {}, `${count(items.length - MOST_CARDS, "more step")} will show as you answer these.`),
    ];
  }

  return () =>
    h(
      "div.page.narrow",
      {},
      pageHead("Inbox", "Approvals and questions from every run."),
      inbox.value ? content(inbox.value) : loading(inbox.error),
    );
}
