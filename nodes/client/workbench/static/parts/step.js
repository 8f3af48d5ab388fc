// Everything about one step.

import { h } from "../core/dom.js";
import { count, number, took } from "../core/format.js";
import { button, iconButton, notice, riskBadge, statusBadge, statusIcon } from "./controls.js";
import { inputView, logView, resultView } from "./values.js";

const MOST_LINKS = 200;
const part = (title, ...content) => h("section", { key: title }, h("h3", {}, title), content);

/** `attempts` holds each attempt's output and error. `retry` is given only if the run can be retried. */
export function stepPanel({ step, steps, attempts = [], choose, retry }) {
  const chip = (other) =>
    h(
      "button.chip",
      { type: "button", key: other.id, onclick: () => choose(other.id) },
      statusIcon(other.status),
      other.id,
    );
  const links = (title, test) => {
    // In a long list, the steps that went wrong must not be the ones left out.
    const found = steps.filter(test).sort((a, b) => (b.status === "failed") - (a.status === "failed"));
    const rest = found.length - MOST_LINKS;
    return (
      found.length > 0 &&
      part(
        title,
        h("div.chips", {}, found.slice(0, MOST_LINKS).map(chip), rest > 0 && `and ${number(rest)} more`),
      )
    );
  };
  const after = new Set(step.after);
  const facts = {
    Agent: step.agent,
    Stage: step.stage,
    Duration: took(step),
    Attempts: step.attempts,
    Tokens:
      step.usage?.total_tokens && `${number(step.usage.total_tokens)} in ${count(step.usage.calls, "call")}`,
    "Chosen by": step.author === "model" ? "The model" : "A person",
    Round: step.round > 1 && step.round,
  };
  const output = attempts.at(-1)?.output;
  const earlier = (attempt, at) =>
    h(
      "details",
      {},
      h("summary", {}, `Attempt ${at + 1}`, attempt.error && `: ${attempt.error}`),
      attempt.output ? logView(attempt.output) : h("p.muted", {}, "No output"),
    );

  return h(
    "aside.step",
    { key: step.id, "aria-label": `Step ${step.id}` },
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
      step.tolerated && step.error && h("span.badge", {}, "tolerated"),
    ),
    h(
      "dl.facts",
      {},
      Object.entries(facts).map(([name, value]) =>
        value ? h("div", {}, h("dt", {}, name), h("dd", {}, value)) : null,
      ),
    ),
    step.error && notice("failed", step.error),
    retry &&
      h(
        "div.actions",
        {},
        button("Retry from this step", () => retry({ step: step.id }), { symbol: "retry" }),
        step.stage && button("Retry from its stage", () => retry({ stage: step.stage })),
      ),
    part("Input", inputView(step.input)),
    output && part("Output", logView(output)),
    step.result != null && part("Result", resultView(step.result)),
    attempts.length > 1 && part("Earlier attempts", attempts.slice(0, -1).map(earlier)),
    links("Items and tool calls", (other) => other.parent === step.id),
    links("Part of", (other) => other.id === step.parent),
    links("Replaced by", (other) => other.id === step.replaced_by),
    links("After", (other) => after.has(other.id)),
  );
}
