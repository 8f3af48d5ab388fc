// A conversation: each request with its turns, what waits for the person, and its answer.
// The address names the last run, and each run names the one that it follows.

import { link, remember, runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { state } from "../core/state.js";
import { isOpen, Watch } from "../core/watch.js";
import { answerCard } from "../parts/answer.js";
import { mayHaveChanged } from "../parts/changes.js";
import { button, linkButton, loading, pageHead, statusBadge } from "../parts/controls.js";
import { fileList } from "../parts/files.js";
import { followUp } from "../parts/followup.js";
import { icon } from "../parts/icons.js";
import { activity, ANSWERED, failure, figures, outcome, waitingCards } from "../parts/progress.js";
import { steadyList } from "../parts/steady.js";
import { stepPanel } from "../parts/step.js";
import { turnList } from "../parts/steps.js";

const PAGE = 10;

/** @type {View} */
export function chatView({ id }, signal) {
  const shown = state({ last: id, requests: PAGE, run: "", step: "" });
  /** @type {Map<string, Watch>} */
  const watches = new Map();
  let isFollowing = true; // the conversation's end, until the reader scrolls away from it

  function watch(id) {
    const live = watches.get(id) ?? new Watch(id, signal);
    watches.set(id, live);
    return live;
  }

  function chain() {
    const found = [watch(shown.last)];
    for (let earlier; found.length < shown.requests && (earlier = found[0].run?.follows);)
      found.unshift(watch(earlier));
    return found;
  }

  /** @param {Run} run */
  function started({ id }) {
    Object.assign(shown, { last: id, requests: shown.requests + 1 });
    remember({}, `/chat/${id}`);
    isFollowing = true;
  }

  /** @param {Watch} live */
  function exchange(live) {
    const { run, answer } = live;
    if (!run) return loading(live.error);
    const chosen = shown.run === run.id ? shown.step : "";
    const choose = (step) => Object.assign(shown, { run: run.id, step });
    const step = run.steps.find(({ id }) => id === chosen);
    const work = h(
      "section.card.flush.work",
      {},
      turnList({ steps: run.steps, chosen, choose }),
      step && stepPanel({ step, steps: run.steps, choose, live }),
    );
    /** @type {[string, unknown][]} */
    const turns = run.steps.length ? [["turns", work]] : [];
    return h(
      "article.exchange",
      { key: run.id },
      h("h2.request.plain", {}, run.query || run.title),
      fileList({ run: run.id, value: run.attachments }),
      steadyList({ items: [...turns, ...waitingCards(run, live)], gone: ANSWERED }),
      activity(live),
      failure(run, choose, button("Retry", live.retry, { symbol: "retry" })),
      answer !== null && answerCard({ run, answer }),
      h(
        "div.meta",
        {},
        statusBadge(outcome(run)),
        figures(run),
        h("a", { href: runLink(run.id) }, "Open the run"),
        mayHaveChanged(run) && h("a", { href: runLink(run.id, { tab: "changes" }) }, "Review its changes"),
        isOpen(run) && button("Stop", live.cancel, { kind: "quiet", symbol: "cancelled" }),
      ),
    );
  }

  function followEnd(page) {
    const root = document.documentElement;
    let top = scrollY;
    const onScroll = () => {
      const isAtEnd = root.scrollHeight - scrollY - innerHeight < 40;
      isFollowing = isAtEnd || (isFollowing && scrollY >= top);
      top = scrollY;
    };
    addEventListener("scroll", onScroll, { signal });
    // Never while the pointer is on a card or a step, which would move under it.
    const follow = () =>
      isFollowing && !shown.step && !page.querySelector(".steady:hover") && scrollTo(0, root.scrollHeight);
    new ResizeObserver(follow).observe(page);
  }

  return () => {
    const lives = chain();
    const last = lives.findLast((live) => live.run)?.run;
    return h(
      "div.page.narrow.chat",
      { whenAdded: followEnd },
      pageHead(
        "Conversation",
        last?.workspace,
        h("a.button", { href: link("/") }, icon("plus"), "New conversation"),
      ),
      lives[0].run?.follows && linkButton("Show earlier requests", () => (shown.requests += PAGE)),
      lives.map(exchange),
      last && followUp({ run: last, started }),
    );
  };
}
