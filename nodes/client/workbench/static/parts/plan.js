// A plan that has not run, and the mode that is recommended for it.

import { component, h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { state } from "../core/state.js";
import { graph } from "./graph.js";
import { icon } from "./icons.js";
import { stepPanel } from "./step.js";

export const MODES = { agent: "Agent: repair failures", pipeline: "Pipeline: stop on failure" };

/** @param {Api["Advice"]} advice */
export const adviceView = (advice, action = /** @type {unknown} */ (null)) =>
  h(
    "div.advice",
    {},
    icon("spark"),
    h(
      "div",
      {},
      h("strong", {}, `Recommended mode: ${advice.mode}`),
      h(
        "ul",
        {},
        advice.reasons.map((reason) => h("li", {}, capital(reason))),
      ),
    ),
    action,
  );

export const planPreview = component("div.plan", (/** @type {{steps: Step[]}} */ _) => {
  const shown = state({ step: "" });
  const choose = (id) => (shown.step = id);
  return ({ steps }) => {
    const step = steps.find(({ id }) => id === shown.step);
    return [graph({ steps, chosen: shown.step, choose }), step && stepPanel({ step, steps, choose })];
  };
});
