// Everything about one step.

import { h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { count, dollars, number, took } from "../core/format.js";
import { runAgain } from "./again.js";
import { facts, iconButton, notice, riskBadge, statusBadge } from "./controls.js";
import { fileList } from "./files.js";
import { failuresFirst, gist, stepList } from "./steps.js";
import { errorView, inputView, logView, resultView } from "./values.js";

const part = (title, ...content) => h("section", { key: title }, h("h3", {}, title), content);

/** @param {Step} step */
function chosenBy({ author, edited }) {
  const who = author === "model" ? "The model" : "A person";
  return edited ? `${who}, then edited` : who;
}

/**
 * `live` is the run's watch. A plan that has not run has none.
 * @param {{step: Step, steps: Step[], choose: Choose, live?: import("../core/watch.js").Watch}} props
 */
export function stepPanel({ step, steps, choose, live }) {
  /** @param {(other: Step) => boolean} test */
  const links = (title, test) => {
    const found = failuresFirst(steps.filter(test));
    return found.length > 0 && part(title, stepList({ steps: found, choose }));
  };
  const after = new Set(step.after);
  const { usage } = step;
  const files = (value) => live?.run && fileList({ run: live.run.id, value });
  const attempts = live?.attempts.get(step.id) ?? [];
  const output = attempts.at(-1)?.output;
  const earlier = (attempt, at) =>
    h(
      "details",
      {},
      h("summary", {}, `Attempt ${at + 1}`, attempt.error && `: ${gist(attempt.error)}`),
      attempt.output ? logView(attempt.output) : h("p.muted", {}, "No output"),
    );
  const onkeydown = (event) => event.key === "Escape" && choose("");

  return h(
    "aside.step",
    { key: step.id, "aria-label": `Step ${step.id}`, tabindex: -1, whenAdded: takeFocus, onkeydown },
    h(
      "header",
      {},
      h("h2", {}, step.id),
      iconButton("close", "Close the step", () => choose("")),
    ),
    h(
      "div.actions",
      {},
      statusBadge(step.status),
      riskBadge(step.risk),
      step.always && h("span.badge", {}, "always runs"),
      step.tolerated && step.error && h("span.badge", {}, "tolerated"),
    ),
    facts("facts", {
      Agent: step.agent,
      Pipeline: step.pipeline,
      Stage: step.stage,
      Duration: took(step),
      Attempts: step.attempts,
      Tokens: usage?.total_tokens && `${number(usage.total_tokens)} in ${count(usage.calls, "call")}`,
      Cost: usage?.calls && dollars(usage.unpriced ? null : usage.cost),
      "Chosen by": chosenBy(step),
      Round: step.round > 1 && step.round,
    }),
    step.error && notice("failed", errorView(step.error)),
    live?.run?.ended && !live.run.preview && runAgain({ step, run: live.run, retry: live.retry }),
    links(step.pipeline ? "Its steps" : "Items and tool calls", (other) => other.parent === step.id),
    step.item !== null && part("Item", inputView(step.item)),
    part(step.pipeline ? "Parameters" : "Input", files(step.input), inputView(step.input)),
    step.traceback && part("Traceback", logView(step.traceback, "Traceback")),
    output && part("Output", logView(output)),
    step.result != null &&
      part("Result", files(step.result), resultView(step.result, step.status === "failed")),
    attempts.length > 1 && part("Earlier attempts", attempts.slice(0, -1).map(earlier)),
    links("Part of", (other) => other.id === step.parent),
    links("Replaced by", (other) => other.id === step.replaced_by),
    links("After", (other) => after.has(other.id)),
  );
}
