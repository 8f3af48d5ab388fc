// A plan that has not run, and the mode that is recommended for it.

import { component, h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { graph } from "./graph.js";
import { icon } from "./icons.js";
import { stepPanel } from "./step.js";

export const MODES = { agent: "Agent: repair failures", pipeline: "Pipeline: stop on failure" };

export const adviceView = (advice, action) =>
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

export const planPreview = component("div.preview", (_, redraw) => {
  let chosen = "";
  const choose = (id) => {
    chosen = id;
    redraw();
  };
  return ({ steps }) => {
    const step = steps.find(({ id }) => id === chosen);
    return [graph({ steps, chosen, choose }), step && stepPanel({ step, steps, choose })];
  };
});
