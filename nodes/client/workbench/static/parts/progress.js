// What every view of a run shows alike: its figures, its failures, what waits, and what it is doing.

import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, dollars, duration } from "../core/format.js";
import { isOpen } from "../core/watch.js";
import { notice } from "./controls.js";
import { stepList } from "./steps.js";
import { errorView } from "./values.js";
import { waitingCard } from "./waiting.js";

const MOST_CARDS = 3;
const THINKING = {
  plan: "Planning",
  compose: "Writing a step's input",
  patch: "Writing a repair step",
  replan: "Planning again",
  judge: "Checking the goal",
  answer: "Reading the results",
};
export const ANSWERED = "This no longer waits.";

/** @typedef {import("../core/watch.js").Watch} Watch */

/** @param {Api["RunSummary"]} run */
export const outcome = ({ preview, status }) => (preview && status === "succeeded" ? "preview" : status);

/** @param {Run} run */
export function figures({ steps, seconds, tokens, cost, preview }) {
  const done = steps.filter((step) => step.status === "succeeded").length;
  const cached = steps.filter((step) => step.cached).length;
  const total = count(steps.length, "step");
  const texts = [
    steps.length > 0 && (preview ? total : `${done} of ${total}`),
    cached > 0 && `${cached} cached`,
    seconds !== null && duration(seconds),
    tokens > 0 && count(tokens, "token"),
    tokens > 0 && cost !== null && dollars(cost),
  ];
  return texts.map((text) => text && h("span", {}, text));
}

/**
 * The steps whose failure stands. One that failed through its items gives way to those.
 * @param {Run} run
 * @param {Choose} choose
 */
export function failure(run, choose, ...actions) {
  if (run.status !== "failed") return null;
  const failed = run.steps.filter((step) => step.status === "failed" && !step.tolerated && !step.replaced_by);
  const parents = new Set(failed.map((step) => step.parent));
  const causes = failed.filter((step) => !parents.has(step.id));
  return notice(
    "failed",
    errorView(run.error ?? ""),
    stepList({ steps: causes, choose }),
    h("div.actions", {}, actions),
  );
}

/**
 * Items for a steady list.
 * @param {Run} run
 * @param {Watch} live
 * @returns {[string, unknown][]}
 */
export function waitingCards(run, live) {
  const waiting = run.steps.filter((step) => step.wait);
  const { workspace, rounds } = run;
  const cards = waiting
    .slice(0, MOST_CARDS)
    .map((step) => waitingCard({ run, step, workspace, rounds, answered: live.reload }));
  const rest = waiting.length - MOST_CARDS;
  if (rest > 0)
    cards.push(["rest", notice("waiting", h("a", { href: link("/inbox") }, `${rest} more in the inbox`))]);
  return cards;
}

/** @param {Watch} live */
export function activity({ run, remark }) {
  if (!run || !isOpen(run)) return null;
  const doing =
    remark || (run.cleaning_up && "Cleaning up…") || (run.thinking && `${THINKING[run.thinking]}…`);
  return doing && notice("running", doing);
}
