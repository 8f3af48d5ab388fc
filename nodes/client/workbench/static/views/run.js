// One run, live.

import { link, remember, runLink } from "../core/address.js";
import { post, runPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, count, dollars, elapsed } from "../core/format.js";
import { isOpen, watchRun } from "../core/watch.js";
import { answerCard, followUp } from "../parts/answer.js";
import { button, empty, loading, notice, statusBadge, tabs, when } from "../parts/controls.js";
import { graph } from "../parts/graph.js";
import { icon } from "../parts/icons.js";
import { adviceView } from "../parts/plan.js";
import { stepPanel } from "../parts/step.js";
import { timeline } from "../parts/timeline.js";
import { waitingCard } from "../parts/waiting.js";

const THINKING = {
  plan: "Planning",
  compose: "Writing a step's input",
  patch: "Writing a repair step",
  replan: "Planning again",
  judge: "Checking the goal",
  answer: "Reading the results",
};
const MOST_CARDS = 3;

export function runView({ id, query }, redraw, signal) {
  const live = watchRun(id, redraw, signal);
  const shown = { tab: query.tab ?? "graph", step: query.step ?? "" };
  const show = (changes) => {
    remember(Object.assign(shown, changes));
    redraw();
  };
  const choose = (step) => show({ step });
  const command = (verb, body) => post(`${runPath(live.run.id)}/${verb}`, body).then(live.reload);
  const retry = (body) => command("retry", body);
  addEventListener("keydown", (event) => event.key === "Escape" && choose(""), { signal });

  function head(run) {
    const broken = ["failed", "cancelled"].includes(run.status);
    const done = run.steps.filter((step) => step.status === "succeeded").length;
    const edit = link("/editor", broken ? { retry: run.id } : { from: run.id });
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
          statusBadge(run.status),
          h("span", {}, `${capital(run.mode)} mode`),
          run.steps.length > 0 && h("span", {}, `${done} of ${count(run.steps.length, "step")}`),
          h("span", {}, elapsed(run.created, run.ended)),
          run.tokens > 0 && h("span", {}, count(run.tokens, "token")),
          when(run.created),
          run.follows && h("a", { href: runLink(run.follows) }, "Follows an earlier run"),
        ),
      ),
      h(
        "div.actions",
        {},
        isOpen(run) && button("Cancel run", () => command("cancel"), { symbol: "cancelled" }),
        !isOpen(run) &&
          run.steps.length > 0 &&
          h("a.button", { href: edit }, icon("edit"), broken ? "Edit and retry" : "Open as pipeline"),
        broken && button("Retry", () => retry(), { symbol: "retry", kind: "primary" }),
      ),
    );
  }

  function failure(run) {
    const failed = run.steps.find((step) => step.status === "failed" && !step.tolerated && !step.replaced_by);
    return notice(
      "failed",
      h("p.plain", {}, run.error),
      failed &&
        h(
          "div.actions",
          {},
          button(`Show ${failed.id}`, () => choose(failed.id)),
          run.mode === "pipeline" &&
            button("Retry in agent mode", () => retry({ mode: "agent" }), {
              title: "A model diagnoses the failure and repairs it",
            }),
        ),
    );
  }

  function board(run) {
    const step = run.steps.find(({ id }) => id === shown.step);
    const counted = (label, items) => [label, items.length > 0 && h("span.count", {}, items.length)];
    const panes = {
      graph: ["Graph", () => graph({ steps: run.steps, chosen: shown.step, choose })],
      timeline: ["Timeline", () => timeline({ run, chosen: shown.step, choose })],
      rounds: [counted("Repairs", run.rounds), () => rounds(run, choose)],
      state: [counted("Shared state", run.state), () => sharedState(run, choose)],
      details: ["Details", () => details(run)],
    };
    const tab = Object.hasOwn(panes, shown.tab) ? shown.tab : "graph";
    const labels = Object.fromEntries(Object.entries(panes).map(([name, [label]]) => [name, label]));
    return h(
      "section.card.board",
      {},
      h(
        "div.pane",
        {},
        tabs(labels, tab, (tab) => show({ tab })),
        panes[tab][1](),
      ),
      step &&
        stepPanel({
          step,
          steps: run.steps,
          attempts: live.attempts.get(step.id),
          choose,
          retry: !isOpen(run) && retry,
        }),
    );
  }

  return () => {
    const { run } = live;
    if (!run) return h("div.page", {}, loading(live.error));
    const waiting = run.steps.filter((step) => step.wait && step.status === "waiting");
    const answer = isOpen(run) ? (live.seq >= run.seq ? live.draft : run.draft) || null : run.answer;
    const doing = live.remark || (run.thinking && `${THINKING[run.thinking] ?? run.thinking}…`);
    return h(
      "div.page.wide",
      {},
      head(run),
      run.error && run.status === "failed" && failure(run),
      waiting.slice(0, MOST_CARDS).map((step) => waitingCard(run.id, step, live.reload)),
      waiting.length > MOST_CARDS &&
        notice(
          "waiting",
          h("a", { href: link("/inbox") }, `${waiting.length - MOST_CARDS} more in the inbox`),
        ),
      run.steps.length > 0 && board(run),
      isOpen(run) && doing && notice("running", doing),
      answer != null && answerCard({ run, answer }),
      !isOpen(run) && followUp(run),
    );
  };
}

function entries(items, choose) {
  const chip = (id) => h("button.chip", { type: "button", onclick: () => choose(id) }, id);
  const entry = ({ kind, key, text, steps, conflict }) =>
    h(
      "li",
      {},
      h("span.badge", {}, kind),
      h("div", {}, key && h("strong", {}, key), h("p.plain", {}, text), h("div.chips", {}, steps.map(chip))),
      conflict && h("span.badge.failed", {}, "conflict"),
    );
  return h("ul.entries", {}, items.map(entry));
}

function rounds(run, choose) {
  const entry = ({ round, action, message }) => {
    const steps = run.steps.filter((step) => step.round === round && !step.parent).map((step) => step.id);
    return { kind: `Round ${round}`, key: capital(action), text: message, steps };
  };
  if (run.rounds.length) return entries(run.rounds.map(entry), choose);
  return empty(
    "retry",
    "No repairs",
    "In agent mode a failure is retried, then patched, then planned again.",
  );
}

function sharedState(run, choose) {
  if (run.state.length) return entries(run.state, choose);
  return empty("file", "Nothing shared", "Decisions, facts, artifacts and issues from steps show here.");
}

function details(run) {
  const { prompt_tokens, completion_tokens, calls } = run.usage;
  const facts = {
    Run: run.id,
    Request: run.query,
    File: run.file,
    Workspace: run.workspace,
    Allowed: run.allow.join(", "),
    Model:
      calls > 0 &&
      `${count(calls, "call")}, ${count(prompt_tokens, "token")} in, ${count(completion_tokens, "token")} out`,
    Cost: calls > 0 && dollars(run.cost),
  };
  return [
    h(
      "dl.entries",
      {},
      Object.entries(facts).map(
        ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd.plain", {}, value)),
      ),
    ),
    run.advice &&
      adviceView(run.advice, h("span.badge", {}, run.advice.followed ? "followed" : "not followed")),
  ];
}
