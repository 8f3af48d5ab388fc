// One run, live.

import { address, chatLink, go, link, remember, runLink } from "../core/address.js";
import { startRun } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, count, dollars, oneLine } from "../core/format.js";
import { plainText } from "../core/terminal.js";
import { isOpen, Watch } from "../core/watch.js";
import { answerCard } from "../parts/answer.js";
import { callList } from "../parts/calls.js";
import { changeList, mayHaveChanged } from "../parts/changes.js";
import { button, empty, facts, loading, statusBadge, tabs, when } from "../parts/controls.js";
import { fileList } from "../parts/files.js";
import { followUp } from "../parts/followup.js";
import { graph } from "../parts/graph.js";
import { icon } from "../parts/icons.js";
import { adviceView } from "../parts/plan.js";
import { activity, ANSWERED, failure, figures, outcome, waitingCards } from "../parts/progress.js";
import { steadyList } from "../parts/steady.js";
import { stepPanel } from "../parts/step.js";
import { turnList } from "../parts/steps.js";
import { timeline } from "../parts/timeline.js";
import { resultView } from "../parts/values.js";

const choose = (step) => remember({ step });
const converse = (/** @type {Run} */ run) => go(chatLink(run.id));

/** @type {View} */
export function runView({ id }, signal) {
  const live = new Watch(id, signal);
  addEventListener("keydown", (event) => event.key === "Escape" && choose(""), { signal });

  return () => {
    const { run, answer } = live;
    if (!run) return h("div.page", {}, loading(live.error));
    const repair = button("Retry in agent mode", () => live.retry({ mode: "agent" }), {
      title: "A model diagnoses the failure and repairs it",
    });
    return h(
      "div.page.wide",
      {},
      head(run, live),
      failure(run, choose, run.mode === "pipeline" && run.steps.length > 0 && repair),
      steadyList({ items: waitingCards(run, live), gone: ANSWERED }),
      (run.steps.length > 0 || run.usage.calls > 0) && board(run, live),
      activity(live),
      answer !== null && answerCard({ run, answer }),
      !isOpen(run) && followUp({ run, started: converse }),
    );
  };
}

/** @type {(run: Run, live: Watch) => unknown} */
function head(run, live) {
  const isBroken = ["failed", "cancelled"].includes(run.status);
  const edit = link("/editor", isBroken ? { retry: run.id } : { from: run.id });
  const runPlan = async () => converse(await startRun({ plan: run.id, mode: run.mode }));
  return h(
    "header.page-head",
    {},
    h(
      "div",
      {},
      h("h1", { title: run.title }, run.title || "Untitled"),
      h(
        "div.meta",
        {},
        statusBadge(outcome(run)),
        h("span", {}, `${capital(run.mode)} mode`),
        figures(run),
        when(run.created),
        (run.query || run.follows) && h("a", { href: chatLink(run.id) }, "Open the conversation"),
        run.forked_from && h("a", { href: runLink(run.forked_from) }, "Forked from an earlier run"),
        run.follows && h("a", { href: runLink(run.follows) }, "Follows an earlier run"),
      ),
    ),
    h(
      "div.actions",
      {},
      isOpen(run) &&
        button(run.cleaning_up ? "Stop the clean-up" : "Cancel run", live.cancel, { symbol: "cancelled" }),
      !isOpen(run) &&
        run.steps.length > 0 &&
        h("a.button", { href: edit }, icon("edit"), isBroken ? "Edit and retry" : "Open as pipeline"),
      isBroken && button("Retry", live.retry, { symbol: "retry", kind: "primary" }),
      outcome(run) === "preview" &&
        run.query &&
        button("Run this plan", runPlan, { symbol: "play", kind: "primary" }),
    ),
  );
}

/** @type {(run: Run, live: Watch) => unknown} */
function board(run, live) {
  const { tab: wanted, step: chosen = "" } = address().query;
  const { steps } = run;
  const step = steps.find(({ id }) => id === chosen);
  const counted = (label, total) => [label, total > 0 && h("span.count", {}, total)];
  /** @type {Record<string, [unknown, () => unknown]>} */
  const panes = {
    graph: ["Graph", () => graphs(steps, chosen)],
    ...(run.query && { turns: ["Turns", () => turnList({ steps, chosen, choose })] }),
    ...(mayHaveChanged(run) && { changes: ["Changes", () => changeList({ run })] }),
    timeline: ["Timeline", () => timeline({ run, chosen, choose })],
    calls: [counted("Model calls", run.usage.calls), () => callList({ run })],
    ...((!run.query || run.rounds.length > 0) && {
      rounds: [counted("Repairs", run.rounds.length), () => rounds(run)],
    }),
    state: [counted("Shared state", run.state.length), () => sharedState(run)],
    details: ["Details", () => details(run)],
  };
  const tab = Object.hasOwn(panes, wanted) ? wanted : steps.length ? "graph" : "calls";
  const labels = Object.fromEntries(Object.entries(panes).map(([name, [label]]) => [name, label]));
  return h(
    "section.card.board",
    {},
    h(
      "div.pane",
      {},
      tabs(labels, tab, (tab) => remember({ tab })),
      panes[tab][1](),
    ),
    step && stepPanel({ step, steps, choose, live }),
  );
}

/** The run's own graph and, below it, that of each sub-pipeline which the chosen step is or is in. */
function graphs(/** @type {Step[]} */ steps, chosen) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const nested = [];
  for (let step = byId.get(chosen); step; step = byId.get(step.parent ?? "")) {
    const { id, pipeline } = step;
    const hasOwnSteps = steps.some((other) => other.parent === id && other.item === null);
    if (!pipeline || !hasOwnSteps) continue;
    nested.unshift(
      h("h2.nested", {}, `${id}: ${pipeline}`),
      graph({ key: id, steps, chosen, choose, parent: id }),
    );
  }
  return [graph({ steps, chosen, choose }), nested];
}

function entry({ kind, key, text, steps, conflict = false }, more) {
  const chip = (id) => h("button.chip", { type: "button", onclick: () => choose(id) }, id);
  return h(
    "li",
    {},
    h("span.badge", {}, kind),
    h(
      "div",
      {},
      key && h("strong", {}, key),
      h("p.plain", {}, plainText(text)),
      more,
      h("div.chips", {}, steps.map(chip)),
    ),
    conflict && h("span.badge.failed", {}, "conflict"),
  );
}

const entries = (items) => h("ul.entries", { tabindex: 0 }, items);

/** @param {Run} run */
function rounds(run) {
  /** @param {Api["RejectedStep"]} step */
  const turnedDown = ({ id, input, message }) =>
    h(
      "p.plain",
      {},
      h("span.badge.failed", {}, "rejected"),
      ` ${id} `,
      h("code", {}, oneLine(input)),
      `\n${message}`,
    );
  /** @param {Api["RoundView"]} round */
  const row = ({ round, action, message, rejected }) => {
    const steps = run.steps.filter((step) => step.round === round && !step.parent).map((step) => step.id);
    return entry(
      { kind: `Round ${round}`, key: capital(action), text: message, steps },
      rejected.map(turnedDown),
    );
  };
  if (run.rounds.length) return entries(run.rounds.map(row));
  return empty(
    "retry",
    "No repairs",
    "In agent mode a failure is retried, then patched, then planned again.",
  );
}

/** @param {Run} run */
function sharedState(run) {
  if (run.state.length) return entries(run.state.map((each) => entry(each)));
  return empty("file", "Nothing shared", "Decisions, facts, artifacts and issues from steps show here.");
}

/** @param {Run} run */
function details(run) {
  const { prompt_tokens, completion_tokens, calls } = run.usage;
  return [
    facts("entries", {
      Run: run.id,
      Request: run.query,
      File: run.file,
      Parameters: Object.entries(run.params)
        .map(([name, value]) => `${name}=${oneLine(value)}`)
        .join("\n"),
      Attachments: run.attachments.length > 0 && fileList({ run: run.id, value: run.attachments }),
      Workspace: run.workspace,
      Allowed: run.allow.join(", "),
      Model:
        calls > 0 &&
        `${count(calls, "call")}, ${count(prompt_tokens, "token")} in, ${count(completion_tokens, "token")} out`,
      "Earlier answers":
        run.earlier_answers.length > 0 &&
        run.earlier_answers.map(({ answer, ended }) => [when(ended), resultView(answer)]),
      Cost: calls > 0 && dollars(run.cost),
    }),
    run.advice &&
      adviceView(run.advice, h("span.badge", {}, run.advice.followed ? "followed" : "not followed")),
  ];
}
